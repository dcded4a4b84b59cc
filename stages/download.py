"""Download or draw the data set, unless `data_dir` already holds it."""

from cutline.project.data_dir import obtain
from cutline.project.stage import run
from cutline.runtime import Runtime
from cutline.settings import Params


def main(params: Params, runtime: Runtime) -> None:
    obtain(params)


if __name__ == "__main__":
    run(main)
