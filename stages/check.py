"""Refuse, in seconds, whatever would otherwise stop the run hours in."""

from cutline.files import replacing
from cutline.project.checks import check_machine, check_settings
from cutline.project.library import shared_hash
from cutline.project.migration import migrate
from cutline.project.paths import CHECKED, NO_MODEL
from cutline.project.stage import run
from cutline.runtime import Runtime
from cutline.settings import Params


def main(params: Params, runtime: Runtime) -> None:
    migrate()
    check_machine(check_settings(params))
    # None of these holds a setting, so that a new one reruns only the stages that use it.
    outputs = {
        CHECKED: shared_hash(),
        NO_MODEL: "While train.init_from names this file, training starts from nothing.",
    }
    for path, text in outputs.items():
        with replacing(path) as scratch:
            scratch.write_bytes(f"{text}\n".encode())


if __name__ == "__main__":
    run(main)
