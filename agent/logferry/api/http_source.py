"""The base class of sources that receive events over HTTP."""

import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Annotated, ClassVar

from logferry.api.components import Source
from logferry.api.context import Context, Feed
from logferry.api.errors import Fatal, Reject, Retry, explain
from logferry.api.listening import Endpoint, Listeners, listens_at
from logferry.api.option_types import Address, Duration, Size
from logferry.api.options import Option, Problem
from logferry.api.plan import Plan
from logferry.api.secret import Secret
from logferry.api.serving.access import ServerTls, check_access, check_token
from logferry.api.serving.connection import Limits
from logferry.api.serving.inbox import Decoded, Inbox
from logferry.api.serving.inflating import inflate
from logferry.api.serving.messages import Events, HttpError, HttpReply, HttpRequest, busy, plain_refusal
from logferry.api.serving.server import HttpServer
from logferry.messages.redaction import redact
from logferry_native.events.batch import Batch

# What code raises when it takes apart a body that has another shape than it expects.
_BAD_INPUT = (Reject, ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)
_OK = HttpReply()


class HttpSource(Source):
    """Define `decode`. A subclass that defines `check`, `plan`, `open` or `close` must call `super()`."""

    content_encodings: ClassVar[Sequence[str]] = ("gzip", "zstd")
    """What a body may be compressed with: any of `gzip`, `zstd` and `deflate`."""

    listen: Annotated[
        Address,
        Option(
            "The address and port to listen on. Beyond loopback, set `token` or `tls.client_ca_file`.",
            important=True,
        ),
    ] = Address("127.0.0.1:8080")
    token: Annotated[
        Secret | None, Option("What clients must send as a bearer token, or as the basic auth password.")
    ] = None
    tls: Annotated[ServerTls | None, Option("TLS settings. If set, the source serves HTTPS.")] = None
    # Few clients split a refused request. Firehose sends 5 MB at once, and Docker 1,000 lines of 16 KiB.
    max_body_size: Annotated[
        Size, Option("The maximum size of a request body, before decompression.", min=1, max=Size("256MiB"))
    ] = Size("16MiB")
    max_inflated_size: Annotated[
        Size,
        Option("The maximum size of a compressed body, after decompression.", min=1, max=Size("256MiB")),
    ] = Size("16MiB")
    max_connections: Annotated[
        int, Option("Above this many connections, the slowest client is disconnected.", min=1, max=10_000)
    ] = 128
    timeout: Annotated[
        Duration, Option("The timeout for a client to send a whole request.", min=0.01, max=3600)
    ] = Duration("30s")

    def decode(self, request: HttpRequest) -> Events | HttpReply:
        """Return the request's events, or an `HttpReply` that holds them. If it raises, none is kept."""
        raise Fatal(f"{type(self).__name__} must define decode()")

    def screen(self, request: HttpRequest) -> HttpReply | None:
        """Respond before the token is checked and the body is read, as to a health check. None goes on.

        It is called from several threads at once, and its reply cannot hold events.
        """
        if request.method in ("POST", "PUT"):
            return None
        return HttpReply(405, b"Use POST or PUT\n", headers={"Allow": "POST, PUT"})

    def refuse(self, error: HttpError) -> HttpReply:
        """Return the response for an error. It is called from several threads at once."""
        return plain_refusal(error)

    def check(self) -> Iterable[Problem]:
        yield from check_access(self.listen, self.token, self.tls)

    def plan(self, plan: Plan) -> None:
        plan.claim(f"the address {self.listen.host_port}")
        plan.reads("address", functools.partial(listens_at, self.listen))

    def open(self, context: Context) -> None:
        for problem in HttpSource.check(self):  # in case a subclass has replaced it
            raise Fatal(problem.message)
        self.__context, self.__tls = context, self.tls.context() if self.tls else None
        self.__listeners = Listeners([Endpoint("tcp", self.listen.host_port)], context)

    def close(self) -> None:
        self.__listeners.hand_over()

    def run(self, feed: Feed) -> None:
        for listener in self.__listeners:
            feed.emit(Batch())  # so that a refused request cannot discard what `open` saved
            inbox = Inbox(feed, self.__context, self.__decode)
            handle = functools.partial(self.__handle, inbox)
            limits = Limits(self.max_connections, self.max_body_size, self.timeout)
            server = HttpServer(listener.socket, limits, self.__context.log, handle, self.refuse, self.__tls)
            with closing(server):
                inbox.run()

    @property
    def _authenticates(self) -> bool:
        return bool(self.token or (self.tls and self.tls.client_ca_file))

    def __handle(self, inbox: Inbox, request: HttpRequest, read_body: Callable[[], bytes]) -> HttpReply:
        if reply := self.screen(request):
            if reply.events:
                raise TypeError("screen() cannot return events; return them from decode()")
            return reply
        if self.token:
            check_token(self.token, request.headers.get("authorization"))
        elif "origin" in request.headers and not self._authenticates:
            # Any web page can make a browser on this machine post to loopback.
            raise HttpError(403, "Requests from web pages need the source to have a token")
        if _encoding_of(request) not in ("identity", *self.content_encodings):
            raise HttpError(
                415, f"Content-Encoding must be {' or '.join([*self.content_encodings, 'absent'])}"
            )
        outcome = inbox.submit(request._replace(body=read_body()))
        if isinstance(outcome, HttpError):
            outcome.request = request
            return self.refuse(outcome)
        return outcome

    def __decode(self, request: HttpRequest) -> Decoded | HttpError:
        try:
            body = inflate(request.body, _encoding_of(request), self.max_inflated_size)
            result = self.decode(request if body is request.body else request._replace(body=body))
            if isinstance(result, HttpReply):
                return _as_batch(result.events), result._replace(events=())
            return _as_batch(result), _OK
        except Fatal:
            raise
        except (Exception, SystemExit) as error:
            self.__context.discard_staged()
            if isinstance(error, HttpError):
                return HttpError(error.status, error.message)  # a copy, with no traceback to hold the body
            reason = redact(str(error) if type(error) is ValueError else explain(error))[:200]
            self.__context.log.warning("a request was refused: %s", reason)
            if isinstance(error, Retry | OSError | MemoryError):
                return busy()
            return HttpError(400, reason) if isinstance(error, _BAD_INPUT) else HttpError(500, "Server error")


def _as_batch(events: Events) -> Batch:
    return events if isinstance(events, Batch) else Batch(events)


def _encoding_of(request: HttpRequest) -> str:
    return request.headers.get("content-encoding", "").lower() or "identity"
