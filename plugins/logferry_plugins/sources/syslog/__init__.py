import functools
import time
import zoneinfo
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime, tzinfo
from typing import Annotated

import logferry
from logferry import Option, Problem, Size, kernels
from logferry_plugins.sources.listening import cannot_listen
from logferry_plugins.sources.syslog.collector import Collector, Gathered
from logferry_plugins.sources.syslog.listeners import Endpoint, Listener, endpoints_of

FIELDS = (
    "message",
    "host",
    "timestamp",
    "facility",
    "severity",
    "app",
    "pid",
    "msgid",
    "structured_data",
    "peer",
)
MOST_SECONDS_AHEAD = 31 * 86400


class Syslog(logferry.Source, name="syslog"):
    """Accept syslog messages, of RFC 3164 or 5424, over UDP, TCP and Unix sockets."""

    listen: Annotated[
        str | list[str],
        Option("`udp://HOST:PORT`, `tcp://HOST:PORT` or `unix://PATH`. A bare `HOST:PORT` is UDP and TCP."),
    ] = "127.0.0.1:5514"
    timezone: Annotated[
        str | None, Option("Of time stamps that name none, like `Europe/Paris`. By default the machine's.")
    ] = None
    max_message_size: Annotated[
        Size,
        Option("Over TCP a longer one is sent in pieces, marked by `piece`.", min=480, max=Size("16MiB")),
    ] = Size("64KiB")

    def check(self) -> Iterator[Problem]:
        try:
            self._zone()
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            yield Problem("timezone", f'no time zone "{self.timezone}"; write one like Europe/Paris, or UTC')

    def plan(self, plan: logferry.Plan) -> None:
        plan.outputs[logferry.MAIN] = logferry.Schema.of(FIELDS, rare=["piece", "malformed"])
        try:
            self._endpoints: list[Endpoint] = endpoints_of(self.listen, plan.config_dir)
        except ValueError as error:
            plan.give_up("listen", str(error))
        for endpoint in self._endpoints:
            plan.claim(endpoint.resource)

    def sample(self, context: logferry.Context, data: bytes | None) -> logferry.Batch:
        gathered = Gathered(self._parser())
        gathered.messages += [(line, None) for line in (data or b"").splitlines() if line]
        return gathered.take()

    def open(self, context: logferry.Context) -> None:
        """The listeners live in the handover, so that they stay open through a reload."""
        self._context, wanted = context, {str(endpoint): endpoint for endpoint in self._endpoints}
        for name in context.handover.keys() - wanted.keys():
            context.handover.pop(name).close()
        for name, endpoint in wanted.items():
            if name not in context.handover and not context.once:  # under --once, nothing is there now
                try:
                    context.handover[name] = Listener(endpoint)
                except OSError as error:
                    raise cannot_listen(endpoint.place, error) from None

    def run(self, feed: logferry.Feed) -> None:
        listeners = [each for each in self._context.handover.values() if isinstance(each, Listener)]
        if listeners:
            gathered = Gathered(self._parser())
            with closing(Collector(listeners, gathered, self.max_message_size, self._context)) as collector:
                collector.run(feed)

    def _zone(self) -> tzinfo | None:
        return zoneinfo.ZoneInfo(self.timezone) if self.timezone else None

    def _parser(self) -> kernels.SyslogParser:
        zone = self._zone()
        return kernels.SyslogParser(lambda *parts: minute_near(int(time.time()) // 60 * 60, zone, *parts))


@functools.lru_cache(1024)
def minute_near(now: int, zone: tzinfo | None, month: int, day: int, hour: int, minute: int) -> int | None:
    """RFC 3164 gives no year, nor which of a repeated hour it means."""
    year, candidates = time.gmtime(now).tm_year, []
    for fold in (0, 1):
        for candidate in (year - 1, year, year + 1):
            with suppress(ValueError):
                moment = datetime(candidate, month, day, hour, minute, tzinfo=zone, fold=fold)
                candidates.append(int(moment.timestamp()))
    past = [seconds for seconds in candidates if seconds < now + MOST_SECONDS_AHEAD]
    return min(past, key=lambda seconds: abs(seconds - now), default=None)


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Syslog]
