"""`cutline serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cutline.cli.options import Device, Fast, ModelFolder, Precision
from cutline.errors import require_extra


def serve(
    model: ModelFolder = Path("data/model"),
    host: Annotated[str, Option(help="One that other machines reach needs a token in CUTLINE_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 7860,
    queue: Annotated[int, Option(min=1, help="With this many photos in hand, answer 503.")] = 64,
    upload_timeout: Annotated[int, Option(min=1, help="Seconds for a whole upload; then answer 408.")] = 120,
    device: Device = "auto",
    precision: Precision = "auto",
    fast: Fast = False,
) -> None:
    """Caption photos over HTTP, and correct the captions in a web page."""
    require_extra("serve", "fastapi", "uvicorn", "python_multipart")
    from cutline.serve.server import serve_model

    serve_model(model, host, port, queue, upload_timeout, device, precision, fast)
