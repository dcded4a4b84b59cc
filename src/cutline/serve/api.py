"""The service's routes."""

import asyncio
import io
import mimetypes
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, File, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Template

from cutline.errors import CutlineError
from cutline.inference.captioner import READERS, Captioner, Loaded, Task, reject_empty_caption
from cutline.inference.lines import record
from cutline.photos.pixels import open_photo
from cutline.serve.batches import Batcher
from cutline.serve.gate import MAX_UPLOAD, Gate
from cutline.serve.messages import About, Answer, Problem, Upload

HERE = Path(__file__).parent
PREVIEW = 640
PROBLEMS = {
    401: "The token is missing or wrong.",
    403: "The request comes from another site's page.",
    408: "The upload did not finish within --upload-timeout.",
    413: f"The request is over {MAX_UPLOAD // 10**6} MB.",
    422: "The image cannot be read, a field is wrong, or the generated caption is empty.",
    503: "The queue is full. Retry-After says when to try again.",
}


def build_app(captioner: Captioner, token: str | None, queue: int, upload_timeout: float) -> FastAPI:
    app = FastAPI(
        title="Cutline",
        version=version("cutline"),
        docs_url=None,  # Swagger UI and ReDoc load their code from the internet.
        redoc_url=None,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        form_limits={"max_files": 1, "max_fields": 50, "max_part_size": 100 * 1024},
        exception_handlers={CutlineError: _bad_input, RequestValidationError: _bad_field, Exception: _failure},
    )
    app.add_middleware(Gate, token=token, queue=queue, upload_timeout=upload_timeout)
    batcher, readers = Batcher(captioner), ThreadPoolExecutor(READERS)

    def read(upload: Upload) -> tuple[Task, Loaded, str | None]:
        """An upload is whole in memory only here. It waits for the model as pixels."""
        task = captioner.task(**upload.model_dump(exclude={"image", "preview"}, exclude_none=True), rerank=False)
        photo = captioner.read(content := upload.image.file.read(), upload.image.filename)
        upload.image.file.close()
        if isinstance(photo, CutlineError):
            # The reason can be a codec's own text, such as "decoder error -2".
            raise CutlineError(f"the file is damaged, incomplete or not a supported image ({photo}).")
        return task, replace(photo, photo=b""), _preview(content) if upload.preview else None

    @app.post(
        "/caption",
        response_model=Answer,
        response_model_exclude_none=True,
        responses={status: {"description": text, "model": Problem} for status, text in PROBLEMS.items()},
    )
    async def caption(upload: Annotated[Upload, File()]) -> dict[str, Any]:
        """Caption one photo, sent as multipart/form-data."""
        task, photo, preview = await asyncio.get_running_loop().run_in_executor(readers, read, upload)
        result = reject_empty_caption(await batcher.caption(task, photo), photo.photo)
        if isinstance(result, CutlineError):
            raise result
        answer = record(upload.image.filename or "", result, (upload.candidates or 1) > 1) | {"preview": preview}
        if result.attention is not None:
            answer |= {"words": result.words, "attention": result.attention.astype(float).round(4).tolist()}
        if result.pooled is not None:
            answer["pooled"] = result.pooled.astype(float).round(4).tolist()
        return answer

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers {"status": "ok"} once the model is loaded. It needs no token."""
        return {"status": "ok"}

    @app.get("/model")
    async def model() -> About:
        """What the model can do."""
        return About(prompt=captioner.prompt, beam_size=captioner.decoding.beam_size, maps_from=captioner.maps_from)

    @app.get("/docs", include_in_schema=False)
    def docs() -> HTMLResponse:
        template = Template((HERE / "docs.html").read_text("utf-8"), autoescape=True)
        return HTMLResponse(template.render(app.openapi()))

    @app.get("/", include_in_schema=False)
    def page() -> HTMLResponse:
        return HTMLResponse((HERE / "page.html").read_bytes())

    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say text/plain, which browsers do not run.
    app.mount("/static", StaticFiles(directory=HERE / "static"))
    return app


def _preview(content: bytes) -> str:
    """Browsers cannot show TIFF or HEIC."""
    image = open_photo(content, PREVIEW)
    image.thumbnail((PREVIEW, PREVIEW))
    image.save(buffer := io.BytesIO(), "JPEG", quality=80)
    return b64encode(buffer.getvalue()).decode()


async def _bad_input(request: Request, error: CutlineError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422)


async def _bad_field(request: Request, invalid: RequestValidationError) -> JSONResponse:
    error = invalid.errors()[0]
    name = error["loc"][1] if len(error["loc"]) > 1 else "image"
    if name == "image":
        reason = "send the photo itself as a multipart file, as `curl -F image=@a.jpg` does. No URL or path is opened"
    elif error["type"] == "extra_forbidden":
        reason = f"there is no such field. The fields are: {', '.join(Upload.model_fields)}"
    else:
        reason = error["msg"]
    return JSONResponse({"detail": f"{name}: {reason}."}, 422)


async def _failure(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": f"the service failed ({type(error).__name__}). Its terminal says more."}, 500)
