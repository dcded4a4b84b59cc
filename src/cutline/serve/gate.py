"""What the service refuses before it reads a request's body."""

import asyncio
import re
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from hmac import compare_digest

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD = 100_000_000  # Bytes, of a whole request.
LOCAL = ("127.0.0.1", "localhost", "::1")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; frame-ancestors 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@dataclass
class Gate:
    app: ASGIApp
    token: str | None
    queue: int  # The most uploads that are being read, waiting or being captioned.
    upload_timeout: float  # Seconds from a request's headers to the end of its body.
    admitted: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        upload = scope["method"] == "POST"
        if refusal := self._refusal(Headers(scope=scope), scope["path"], upload):
            return await _refuse(refusal, receive, send_with_headers)
        self.admitted += upload
        try:
            await self.app(scope, _limit_upload(receive, self.upload_timeout), send_with_headers)
        finally:
            self.admitted -= upload

    def _refusal(self, headers: Headers, path: str, upload: bool) -> HTTPException | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        # Another site can point its own name at 127.0.0.1, and its pages could then read the answers.
        if not self.token and re.sub(r":\d+$", "", host).strip("[]") not in LOCAL:
            return HTTPException(403, "without CUTLINE_TOKEN, the service answers only as 127.0.0.1 or localhost.")
        # Behind a proxy the Host can differ from the page's own, which the browser then vouches for.
        if origin and origin.partition("://")[2] != host and headers.get("sec-fetch-site") != "same-origin":
            return HTTPException(403, "another site's page may not use this service. Call it from a server.")
        if self.token and path != "/health" and not compare_digest(_offered(headers), self.token.encode()):
            advice = "send CUTLINE_TOKEN as `Authorization: Bearer TOKEN`, or in a browser as the password."
            return HTTPException(401, advice, {"WWW-Authenticate": 'Basic realm="Cutline", charset="UTF-8"'})
        if int(headers.get("content-length", 0)) > MAX_UPLOAD:
            return _too_large()
        if upload and self.admitted >= self.queue:
            return HTTPException(503, f"the queue of {self.queue} photos is full. Try again.", {"Retry-After": "1"})
        return None


def _offered(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").encode("latin-1").partition(b" ")
    with suppress(ValueError):
        return value if scheme.lower() == b"bearer" else b64decode(value).partition(b":")[2]
    return b""


def _too_large() -> HTTPException:
    return HTTPException(413, f"the upload is over the limit of {MAX_UPLOAD // 10**6} MB. Send a smaller copy.")


def _limit_upload(receive: Receive, timeout: float) -> Receive:
    """Raise 413 once the body exceeds `MAX_UPLOAD`, and 408 unless all of it arrives within `timeout` seconds."""
    size = 0
    deadline: float | None = asyncio.get_running_loop().time() + timeout

    async def receive_within_limits() -> Message:
        nonlocal size, deadline
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            advice = "Send a smaller file, or raise --upload-timeout."
            raise HTTPException(408, f"the upload did not finish within {timeout:g} seconds. {advice}") from None
        if not message.get("more_body"):
            deadline = None  # A later call only waits for the client to disconnect.
        if (size := size + len(message.get("body", b""))) > MAX_UPLOAD:
            raise _too_large()
        return message

    return receive_within_limits


async def _refuse(refusal: HTTPException, receive: Receive, send: Send) -> None:
    """Answer at once, then discard what still comes: a close in mid-upload would lose the client the answer."""
    response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
    await send({"type": "http.response.start", "status": response.status_code, "headers": response.raw_headers})
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    with suppress(TimeoutError):
        async with asyncio.timeout(5):
            while (await receive()).get("more_body"):
                pass
    await send({"type": "http.response.body"})
