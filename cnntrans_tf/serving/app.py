"""The server's routes."""

import asyncio
import contextlib
import time
import urllib.parse
from collections.abc import AsyncIterator

import msgspec
import prometheus_client as prometheus
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

import cnntrans_tf as ct
from cnntrans_tf.backbone.files import Json
from cnntrans_tf.errors import InputError
from cnntrans_tf.explanation.explainer import explain
from cnntrans_tf.reports.pages import render
from cnntrans_tf.serving import protocol
from cnntrans_tf.serving.batching import MAX_ROWS, Batcher, QueueFullError
from cnntrans_tf.serving.current_model import CurrentModel, Version

MAX_BODY_BYTES = 4 * 2**20
MAX_PAGE_CHARACTERS = 2000  # Explaining runs the model once for each word.
_POLL_SECONDS = 1


class Metrics:
    """What Prometheus can read."""

    def __init__(self) -> None:
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        own: Json = {"namespace": "cnntrans", "registry": self.registry}
        self.requests = prometheus.Counter("requests", "To predict, by status", ["status"], **own)
        self.seconds = prometheus.Histogram("request_seconds", "The time to predict", **own)
        sizes = [2**power for power in range(11)]
        self.batches = prometheus.Histogram("batch_rows", "Rows in a batch", buckets=sizes, **own)
        self.waiting = prometheus.Gauge("waiting_rows", "Rows in the queue", **own)
        self.version = prometheus.Gauge("model_version", "The version that is served", **own)


class Service:
    """One model under its `name`. Each method is a route."""

    def __init__(self, current: CurrentModel, name: str) -> None:
        self.current = current
        self.name = name
        self._metrics = Metrics()
        self._batcher = Batcher(self._metrics.batches.observe)
        self._metrics.waiting.set_function(lambda: self._batcher.rows)
        self._metrics.version.set_function(lambda: current.version.number)
        self._explaining = asyncio.Lock()

    async def predict(self, request: Request) -> Response:
        """Labels and probabilities, for `instances` by row or `inputs` by column."""
        started = time.perf_counter()
        status = 500
        try:
            response = await self._predict(request)
            status = response.status_code
        except HTTPException as error:
            status = error.status_code
            raise
        finally:
            self._metrics.requests.labels(status).inc()
        self._metrics.seconds.observe(time.perf_counter() - started)
        return response

    async def other_verb(self) -> None:
        """TF Serving has more verbs than this server."""
        raise HTTPException(400, f"Send texts by POST to /v1/models/{self.name}:predict.")

    async def status(self, request: Request) -> Response:
        """The version that is served."""
        return _json(protocol.status(self._version(request).number))

    async def metadata(self, request: Request) -> Response:
        """The inputs and outputs."""
        version = self._version(request)
        return _json(protocol.metadata(self.name, version.number, version.interface))

    async def health(self) -> Response:
        """The server listens only once it can answer."""
        return _json({"status": "ok", "version": self.current.version.number})

    async def metrics(self) -> Response:
        """In Prometheus's text format."""
        content = prometheus.generate_latest(self._metrics.registry)
        return Response(content, media_type=prometheus.CONTENT_TYPE_LATEST)

    async def page(self, request: Request) -> HTMLResponse:
        """A form, and once it is posted, the label with its words highlighted."""
        version = self.current.version
        form = dict(urllib.parse.parse_qsl((await _body(request)).decode("utf-8", "replace")))
        texts = {name: form.get(name, "") for name in version.interface.inputs}
        explanation = None
        if request.method == "POST":
            # A browser counts a line break as one character, and sends it as two.
            if any(
                len(text.replace("\r\n", "\n")) > MAX_PAGE_CHARACTERS for text in texts.values()
            ):
                raise HTTPException(
                    413, f"The page takes {MAX_PAGE_CHARACTERS} characters at most."
                )
            if self._explaining.locked():
                raise _busy("The page is explaining another text.")
            try:
                row = protocol.as_rows([[text] for text in texts.values()], version.interface)
            except InputError as error:
                raise HTTPException(400, str(error)) from None
            async with self._explaining:
                (explanation,) = await asyncio.to_thread(explain, version.model, row)
        result = {"name": self.name, "version": version.number, "texts": texts}
        result |= {
            "columns": version.interface.columns,
            "explanation": explanation,
            "limit": MAX_PAGE_CHARACTERS,
        }
        return HTMLResponse(render("try.html", result), headers={"Cache-Control": "no-store"})

    async def _predict(self, request: Request) -> Response:
        body = await _body(request)
        version = self._version(request)
        try:
            examples, by_row = protocol.parse_request(body, version.interface)
            if len(examples) > MAX_ROWS:
                raise HTTPException(413, f"A request may have {MAX_ROWS} rows. Send them in parts.")
            outputs = await self._batcher.score(version.model, examples)
        except InputError as error:
            raise HTTPException(400, str(error)) from None
        except QueueFullError:
            raise _busy("The queue is full.") from None
        return _json(protocol.answer(version.interface, outputs, by_row))

    def _version(self, request: Request) -> Version:
        version = self.current.version
        if request.path_params["name"] != self.name:
            raise HTTPException(404, f"The only model here is named {self.name}.")
        if request.path_params.get("version", version.number) != version.number:
            raise HTTPException(404, f"Only version {version.number} is served.")
        return version


def make_app(current: CurrentModel, name: str) -> FastAPI:
    @contextlib.asynccontextmanager
    async def following_versions(app: FastAPI) -> AsyncIterator[None]:
        async def follow() -> None:
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                await asyncio.to_thread(current.refresh)

        task = asyncio.create_task(follow())
        yield
        task.cancel()

    app = FastAPIOffline(
        title="cnntrans serve",
        version=ct.__version__,
        redoc_url=None,
        lifespan=following_versions,
        exception_handlers={HTTPException: _error},
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.include_router(_routes(Service(current, name)))
    return app


def _routes(service: Service) -> APIRouter:
    router = APIRouter()
    name = {"name": "name", "in": "path", "required": True, "schema": {"default": service.name}}
    version = {"name": "version", "in": "path", "required": True, "schema": {"type": "integer"}}
    example = protocol.example(service.current.version.interface)
    body = {"required": True, "content": {"application/json": {"example": example}}}
    for path, parameters in {
        "/v1/models/{name}": [name],
        "/v1/models/{name}/versions/{version:int}": [name, version],
    }.items():
        shown: Json = {"parameters": parameters}
        router.post(f"{path}:predict", openapi_extra=shown | {"requestBody": body})(service.predict)
        for verb in ("predict", "classify", "regress"):
            router.add_api_route(
                f"{path}:{verb}",
                service.other_verb,
                methods=["GET", "POST"],
                include_in_schema=False,
            )
        router.get(path, openapi_extra=shown)(service.status)
        router.get(f"{path}/metadata", openapi_extra=shown)(service.metadata)
    router.get("/health")(service.health)
    router.get("/metrics")(service.metrics)
    router.api_route("/", methods=["GET", "POST"], include_in_schema=False)(service.page)
    return router


async def _body(request: Request) -> bytes:
    """It stops reading at the limit, and at once if the request declares more."""
    declared = int(request.headers.get("content-length", 0))
    body = bytearray()
    if declared <= MAX_BODY_BYTES:
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    break
        except ClientDisconnect:
            raise HTTPException(400, "The connection closed before the body ended.") from None
    if max(declared, len(body)) > MAX_BODY_BYTES:
        raise HTTPException(413, f"A body may have {MAX_BODY_BYTES:,} bytes. Send fewer texts.")
    return bytes(body)


def _busy(cause: str) -> HTTPException:
    return HTTPException(503, f"{cause} Try again shortly.", {"Retry-After": "1"})


def _json(content: Json, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


async def _error(request: Request, error: HTTPException) -> Response:
    response = _json({"error": error.detail}, error.status_code)
    response.headers.update(error.headers or {})
    return response
