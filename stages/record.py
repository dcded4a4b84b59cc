"""Keep the finished run as an experiment, so that it can be compared with the next."""

from cutline.project.record import record_run
from cutline.project.stage import run
from cutline.runtime import Runtime
from cutline.settings import Params


def main(params: Params, runtime: Runtime) -> None:
    record_run()


if __name__ == "__main__":
    run(main)
