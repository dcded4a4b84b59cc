"""Write the finished model: links to the last phase's weights, and the decoding that is scored."""

from pathlib import Path

from cutline.models.manifest import pass_on
from cutline.project.stage import run
from cutline.runtime import Runtime
from cutline.search.decoding import DecodeSettings
from cutline.settings import Params


def main(params: Params, runtime: Runtime) -> None:
    decoding = params.get("decode", DecodeSettings).carried() | {"seed": params.get("seed", int)}
    pass_on(Path("data/reinforced"), Path("data/model"), decoding=decoding)


if __name__ == "__main__":
    run(main)
