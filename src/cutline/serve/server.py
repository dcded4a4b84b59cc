"""Listening for requests."""

import os
import signal
import socket
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from cutline.errors import CutlineError, say
from cutline.serve.gate import LOCAL

SHUTDOWN_TIMEOUT_SECONDS = 5  # Below the 10 seconds after which `docker stop` sends SIGKILL.


def serve_model(
    folder: Path, host: str, port: int, queue: int, upload_timeout: float, device: str, precision: str, fast: bool
) -> None:
    token = os.environ.get("CUTLINE_TOKEN", "").strip() or None
    if host not in LOCAL and not token:
        raise CutlineError(f"--host {host} lets other machines in. Set CUTLINE_TOKEN to a long random secret first.")
    with _listen(host, port) as listener:
        # Only now, so that a busy port is reported before torch is imported.
        from cutline.inference.captioner import Captioner
        from cutline.kernels.machine import keep_freed_memory
        from cutline.serve.api import build_app

        keep_freed_memory()
        app = build_app(Captioner.load(folder, device, precision, fast), token, queue, upload_timeout)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        say(f"Serving {folder} at {address} (Ctrl-C stops it)." + " The password is CUTLINE_TOKEN." * bool(token))
        run_server(app, listener)


def run_server(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM, wait up to `SHUTDOWN_TIMEOUT_SECONDS` for open requests, and end the process."""
    # uvicorn raises the signal again after its shutdown. The default action ends the process at once, whereas a
    # KeyboardInterrupt would join the thread that runs the current batch.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    config = uvicorn.Config(
        app, ws="none", lifespan="off", log_level="warning", timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS
    )
    uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise CutlineError(f"cannot listen on {host}, port {port}: {reason}. Name another --port or --host.") from None
    # asyncio leaves this off on such a socket, and each answer would wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener
