"""A blocking HTTP client for providers. The host adds the credential and the framing headers."""

import io
import json
from collections.abc import Iterator, Mapping
from itertools import islice
from urllib.parse import urlsplit

from componentize_py_types import Err, Ok
from wit.exports.tidewell.plugin_v0_1 import provider_guest as guest
from wit.imports.wasi.http_v0_2 import outgoing_handler
from wit.imports.wasi.http_v0_2 import types as wasi
from wit.imports.wasi.io_v0_2 import streams

_WRITE_SIZE = 4096
_READ_SIZE = 65536
_QUOTE_SIZE = 500
_UNSENT = (wasi.ErrorCode_ConnectionRefused, wasi.ErrorCode_DnsError)


def error(
    kind: guest.ErrorKind, message: str, retry_after_ms: int | None = None, *, sent: bool = True
) -> Err[guest.Error]:
    """Raise this to fail the model call."""
    return Err(guest.Error(kind, message, retry_after_ms, sent))


class Response:
    """A response whose body is still arriving."""

    def __init__(self, head: wasi.IncomingResponse) -> None:
        # WASI wants children released before their parents, so none is released until the instance ends.
        fields, body = head.headers(), head.consume()
        self._stream = body.stream()
        _held.extend([head, fields, body, self._stream])
        self.status = head.status()
        self.headers = {name.lower(): value.decode(errors="replace") for name, value in fields.entries()}

    def chunks(self) -> Iterator[bytes]:
        """The body, in pieces as it arrives."""
        try:
            while True:
                yield self._stream.blocking_read(_READ_SIZE)
        except Err as ending:
            if not isinstance(ending.value, streams.StreamError_Closed):
                raise error(guest.ErrorKind_Unavailable(), "the connection broke in the middle of the reply") from None

    def lines(self) -> Iterator[str]:
        """The body's lines without their ends, each as soon as it is whole."""
        line = bytearray()
        for chunk in self.chunks():
            for piece in io.BytesIO(chunk):
                line += piece
                if piece.endswith(b"\n"):
                    yield line.decode(errors="replace").rstrip("\r\n")
                    line.clear()
        if line:
            yield line.decode(errors="replace")

    def events(self) -> Iterator[tuple[str, str]]:
        """The name and data of each server-sent event."""
        name, data = "", list[str]()
        for line in self.lines():
            field, _, value = line.partition(":")
            if field == "event":
                name = value.removeprefix(" ")
            elif field == "data":
                data.append(value.removeprefix(" "))
            elif not line:
                if data:
                    yield name, "\n".join(data)
                name, data = "", []

    def raise_for_status(self) -> None:
        """Fails the model call with what the status usually means, unless it is a success."""
        if not 200 <= self.status < 300:
            said = " ".join(islice(self.lines(), 10))[:_QUOTE_SIZE]
            seconds = self.headers.get("retry-after", "").strip()
            wait = int(seconds[:9]) * 1000 if seconds.isdecimal() else None
            raise error(_kind_of(self.status), f"HTTP {self.status}: {said}", wait)


_held: list[object] = []


def post_json(url: str, value: object, headers: Mapping[str, str] | None = None) -> Response:
    """Sends `value` as JSON, and returns once the response's headers have arrived, whatever its status."""
    parts, payload = urlsplit(url), json.dumps(value, ensure_ascii=False).encode()
    fields = {"content-type": "application/json", **(headers or {})}
    request = wasi.OutgoingRequest(wasi.Fields.from_list([(name, text.encode()) for name, text in fields.items()]))
    request.set_method(wasi.Method_Post())
    request.set_scheme(wasi.Scheme_Http() if parts.scheme == "http" else wasi.Scheme_Https())
    request.set_authority(parts.netloc)
    request.set_path_with_query(f"{parts.path}?{parts.query}" if parts.query else parts.path)
    body = request.body()
    pending = outgoing_handler.handle(request, None)
    with body.write() as stream:
        for start in range(0, len(payload), _WRITE_SIZE):
            stream.blocking_write_and_flush(payload[start : start + _WRITE_SIZE])
    wasi.OutgoingBody.finish(body, None)

    with pending.subscribe() as ready:
        ready.block()
    match pending.get():
        case Ok(Ok(head)):
            return Response(head)
        case Ok(Err(cause)):
            raise error(guest.ErrorKind_Unavailable(), f"{url}: {cause}", sent=not isinstance(cause, _UNSENT))
    raise AssertionError("the response is ready, and taken once")


def _kind_of(status: int) -> guest.ErrorKind:
    if status in (401, 403):
        return guest.ErrorKind_Auth()
    if status == 402:
        return guest.ErrorKind_QuotaExhausted()
    if status == 429:
        return guest.ErrorKind_RateLimited()
    if status == 408 or status >= 500:
        return guest.ErrorKind_Unavailable()
    return guest.ErrorKind_InvalidRequest() if status >= 400 else guest.ErrorKind_InvalidResponse()
