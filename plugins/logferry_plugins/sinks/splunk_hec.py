import json
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

import logferry
from logferry import ConnectionOptions, HttpResponse, Option, Problem, Reject, Retry, Secret, Url

# HEC puts a code of its own in the body of a response.
BAD_FORMAT, BAD_INDEX = 6, 7
# 24 and 25 accept the events, and warn that a queue is nearly full.
SUCCESS_CODES = (0, 24, 25)
BAD_TOKEN_CODES = (1, 2, 3, 4, 16, 21, 22)
BUSY_CODES = (9, 18, 19, 20, 23, 26, 27)
BAD_CHANNEL_CODES = (10, 11, 14)
# The codes that do not mean an invalid event, and the HTTP status to treat each as.
STATUS_BY_HEC_CODE: dict[int | None, int] = {
    **dict.fromkeys(BAD_TOKEN_CODES, 401),
    **dict.fromkeys(BUSY_CODES + BAD_CHANNEL_CODES, 503),
    BAD_INDEX: 404,
}


class SplunkHec(logferry.Sink, ConnectionOptions, name="splunk_hec"):
    """Send events to Splunk's HTTP Event Collector (HEC)."""

    url: Annotated[Secret, Option("The HEC URL, like `https://splunk.example:8088`.")]
    token: Annotated[Secret, Option("The HEC token.")]
    index: Annotated[
        str, Option("The index. It may contain `{field}` placeholders. Default: the token's index.")
    ] = ""
    fallback: Annotated[
        str | None, Option("The index for events whose fields do not give a valid `index`.")
    ] = None
    sourcetype: Annotated[str, Option("The Splunk sourcetype. Default: the token's sourcetype.")] = ""
    source: Annotated[str, Option("The Splunk source. Default: the event's `file` field.")] = ""
    compression: Annotated[Literal["none", "gzip"], Option("The compression of the request body.")] = "none"
    acknowledgements: Annotated[
        bool, Option("Wait for indexer acknowledgement, which must be enabled for the token.")
    ] = False
    ack_timeout: Annotated[
        logferry.Duration, Option("Resend events that are not acknowledged within this time.", min=0.001)
    ] = logferry.Duration("5m")

    def check(self) -> Iterator[Problem]:
        yield from Url.check("url", self.url.reveal())
        yield from self.check_headers({}, self.token)

    def plan(self, plan: logferry.Plan) -> None:
        self.route_by(
            plan.template("index", self.index, _as_index, fallback=self.fallback, dialect=self.dialect)
        )
        plan.writes("url", "address", Url.parse(self.url.reveal()).address)

    def open(self, context: logferry.Context) -> None:
        headers = {"Authorization": Secret(f"Splunk {self.token.reveal().strip()}")}
        # Each sending thread has its own channel and cookies. A load balancer's cookie leads a poll to the
        # indexer that took the events, and in a shared jar another thread's response could replace it.
        self._client = self.new_client(self.url.reveal(), headers)
        url = self._client.url
        self._base = url.with_path(url.path.partition("/services/collector")[0]).joined("/services/collector")
        self._channel = {"X-Splunk-Request-Channel": str(uuid.uuid4())}

    def close(self) -> None:
        self._client.close()

    def send_to(self, address: str, batch: logferry.Batch) -> Mapping[int, Retry | Reject]:
        members = {"index": address, "sourcetype": self.sourcetype, "source": self.source}
        envelope = "".join(f',"{name}":{json.dumps(value)}' for name, value in members.items() if value)
        body = logferry.kernels.hec_body(batch, envelope.encode())
        response = self._client.post(
            self._base.joined("/event"), body, "application/json", self.compression, self._channel
        )
        result = _json_object(response.body)
        code, bad_index = _code(result), result.get("invalid-event-number")
        if (
            code == BAD_FORMAT
            and isinstance(bad_index, int)
            and 0 <= bad_index < len(batch)
            and not self.acknowledgements
        ):
            # Only this code guarantees that the events before the bad one were indexed.
            later: dict[int, Retry | Reject] = dict.fromkeys(
                range(len(batch))[bad_index:], Retry("HEC stopped at a bad event")
            )
            return later | {bad_index: Reject(f"{self._client.server} answered: invalid data format")}
        self._client.raise_for_status(response, STATUS_BY_HEC_CODE.get(code))
        # With acknowledgement enabled, a success may hold only its id.
        if not (code in SUCCESS_CODES or (code is None and "ackId" in result) or response.is_empty):
            raise self._client.unexpected(response, "HEC's success")
        if self.acknowledgements:
            self._wait_for_ack(result.get("ackId"))
        return {}

    def _wait_for_ack(self, ack_id: object) -> None:
        if ack_id is None:
            raise Retry(
                "the answer has no ackId; enable acknowledgement for the token, or turn the option off"
            )
        deadline, pause = time.monotonic() + self.ack_timeout, 0.05
        body = json.dumps({"acks": [ack_id]}).encode()
        headers = {"Content-Type": "application/json"} | self._channel
        while True:
            response, failure = None, ""
            try:
                response = self._client.request("POST", self._base.joined("/ack"), body, headers)
                if self._acks_in(response).get(str(ack_id)) is True:
                    return
            except (Retry, Reject) as error:
                # A failed poll does not mean that indexing failed, so keep polling unless none can succeed.
                failure = f"; the last poll failed: {error}"
                if response and _refuses_token(response):
                    raise Retry(f"cannot poll for acknowledgement: {error}") from None
            if time.monotonic() >= deadline:
                raise Retry(f"the indexers did not acknowledge within {self.ack_timeout}{failure}")
            time.sleep(pause)
            pause = min(2 * pause, 2)

    def _acks_in(self, response: HttpResponse) -> dict[str, Any]:
        result = _json_object(response.body)
        self._client.raise_for_status(response, STATUS_BY_HEC_CODE.get(_code(result)))
        if not isinstance(acks := result.get("acks"), dict):
            raise self._client.unexpected(response, "a list of acknowledgements")
        return acks


def _refuses_token(response: HttpResponse) -> bool:
    return response.status == 401 or _code(_json_object(response.body)) in BAD_TOKEN_CODES


def _code(result: dict[str, Any]) -> int | None:
    code = result.get("code")
    return code if type(code) is int else None


def _json_object(body: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(body), dict):
            return parsed
    return {}


def _as_index(value: bytes) -> str:
    if not re.fullmatch(rb"[A-Za-z0-9][\w-]*", value):
        raise ValueError(
            "an index's name has only letters, digits, _ and -, and starts with a letter or a digit"
        )
    return value.decode()


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [SplunkHec]
