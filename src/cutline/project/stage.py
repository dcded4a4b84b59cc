"""The entry point of a stage script."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cutline.cpus import count_available_cpus
from cutline.errors import STARTED, CutlineError, as_command, some
from cutline.photos.folders import list_files
from cutline.project.dvc import PARAMS, declared
from cutline.project.library import require_same_library
from cutline.runtime import Runtime
from cutline.settings import Params
from cutline.temporary import remove_abandoned_directories

INTERRUPTED = "Stopped. The same command resumes the run, and any data/model is still the last finished one."
# From any of these, Accelerate concludes that its process is one rank of several.
DISTRIBUTED_VARIABLES = ("WORLD_SIZE", "LOCAL_RANK", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")


def run(main: Callable[[Params, Runtime], None], spread: bool = False) -> None:
    """Call `main` with the project's settings; with `spread`, once in each of `runtime.processes`."""
    script, worker = Path(main.__code__.co_filename), "TORCHELASTIC_RUN_ID" in os.environ
    with as_command("" if worker else INTERRUPTED):
        params = Params.read(PARAMS)
        runtime = params.get("runtime", Runtime)
        if worker:
            return main(params, runtime)
        require_same_library()
        inputs, outputs = declared(script.stem, params)
        for file in _files(outputs):
            if os.stat(file).st_nlink > 1:  # Run without DVC, a script would write through the link into its cache.
                os.unlink(file)
        before = _state(params, inputs)
        if spread and (runtime.processes > 1 or runtime.launcher):
            _launch(script, runtime)
        else:
            with _hide_distributed_variables():
                main(params, runtime)
        # DVC reads a stage's settings and dependencies when it ends, and would record an edit as if it had been used.
        after = _state(Params.read(PARAMS), inputs)
        if changed := [name for name in before | after if before.get(name) != after.get(name)] or _edited(script):
            raise CutlineError(
                f"{some(changed, 3)} changed while {script.stem} ran, so its result is not recorded. "
                "Run the same command again: it resumes unless the change affects it."
            )
        require_same_library()
        for path in Path("checkpoints", script.stem).glob("[0-9a-f]" * 32 + "*"):  # Cutline's are named by a hash.
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        remove_abandoned_directories(Path("checkpoints", script.stem))


@contextmanager
def _hide_distributed_variables() -> Iterator[None]:
    """Only `runtime` makes a stage distributed, whatever variables a cluster's scheduler has exported."""
    hidden = {name: os.environ.pop(name) for name in DISTRIBUTED_VARIABLES if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _launch(script: Path, runtime: Runtime) -> None:
    torchrun = [sys.executable, "-m", "cutline.project.torchrun", "--standalone"]
    launcher = runtime.launcher or [*torchrun, f"--nproc-per-node={runtime.processes}"]
    threads = {"OMP_NUM_THREADS": str(max(1, count_available_cpus() // runtime.processes))}
    process = subprocess.Popen([*launcher, script], env=threads | dict(os.environ))
    try:
        process.wait()
    finally:
        process.wait()  # After Ctrl-C too, while it ends its workers.
    if process.returncode:
        sys.exit(process.returncode)


def _files(paths: list[Path]) -> list[str]:
    found = [os.path.join(path, name) for path in paths for name in list_files(path) if "__pycache__" not in name]
    return [*filter(os.path.isfile, [*map(str, paths), *found])]


def _state(params: Params, inputs: list[Path]) -> dict[str, object]:
    """Each setting, and the size and time of each file: the signs by which DVC, too, notices an edit."""
    settings = {f"{key} in {PARAMS}": value for key, value in params.values.items() if key != "runtime"}
    return settings | {file: ((stat := os.stat(file)).st_size, stat.st_mtime_ns) for file in _files(inputs)}


def _edited(script: Path) -> list[str]:
    """The loaded code that has been written since the process began to import it."""
    files = [module.__file__ for name, module in [*sys.modules.items()] if name.startswith("cutline.")]
    return [file for file in (str(script), *files) if file and STARTED < os.path.getmtime(file) < time.time()]
