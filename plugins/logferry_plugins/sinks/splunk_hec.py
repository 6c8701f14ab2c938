import json
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlsplit

import logferry
from logferry import Option, Problem, Reject, Retry, Secret
from logferry_plugins.sinks.http_client import HttpClient, address_of, check_url
from logferry_plugins.sinks.http_options import Compression, ConnectionOptions, check_headers, compressed

# HEC puts a code of its own in the body of a 400 response.
BAD_FORMAT, BAD_INDEX = 6, 7
# The codes that do not mean an invalid event, and the HTTP status to treat each as.
STATUS_BY_HEC_CODE = {10: 503, 11: 503, 14: 503, 16: 401, 21: 401, 22: 401, BAD_INDEX: 404}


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
    compression: Compression = "none"
    acknowledgements: Annotated[
        bool, Option("Wait for indexer acknowledgement, which must be enabled for the token.")
    ] = False
    ack_timeout: Annotated[
        logferry.Duration, Option("Resend events that are not acknowledged within this time.", min=0.001)
    ] = logferry.Duration("5m")

    def check(self) -> Iterator[Problem]:
        yield from check_url("url", self.url.reveal())
        yield from check_headers({}, self.token)

    def plan(self, plan: logferry.Plan) -> None:
        self.route_by(
            plan.template("index", self.index, _as_index, fallback=self.fallback, dialect=self.dialect)
        )
        plan.writes("url", "address", address_of(self.url.reveal()))

    def open(self, context: logferry.Context) -> None:
        url = self.url.reveal()
        self._base = (
            re.sub(r"(/services/collector.*|/+)$", "", urlsplit(url)._replace(query="").geturl())
            + "/services/collector"
        )
        headers = {"Authorization": Secret(f"Splunk {self.token.reveal().strip()}")}
        self._client = HttpClient(url, tls=self.tls_for(url), timeout=self.timeout, headers=headers)
        self._channel = {"X-Splunk-Request-Channel": str(uuid.uuid4())}

    def close(self) -> None:
        self._client.close()

    def send_to(self, address: str, batch: logferry.Batch) -> Mapping[int, Retry | Reject]:
        members = {"index": address, "sourcetype": self.sourcetype, "source": self.source}
        envelope = "".join(f',"{name}":{json.dumps(value)}' for name, value in members.items() if value)
        body, headers = compressed(
            logferry.kernels.hec_body(batch, envelope.encode()), "application/json", self.compression
        )
        response = self._client.request("POST", f"{self._base}/event", body, headers | self._channel)
        result = _json_object(response.body)
        code, bad_index = result.get("code"), result.get("invalid-event-number")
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
        self._client.raise_for_status(
            response, STATUS_BY_HEC_CODE.get(code or 0) if response.status == 400 else None
        )
        if self.acknowledgements:
            self._wait_for_ack(result.get("ackId"))
        return {}

    def _wait_for_ack(self, ack_id: object) -> None:
        if ack_id is None:
            raise Retry(
                "the answer has no ackId; enable acknowledgement for the token, or turn the option off"
            )
        deadline, pause = time.monotonic() + self.ack_timeout, 0.05
        while time.monotonic() < deadline:
            # A failed poll does not mean that indexing failed, so keep polling.
            with suppress(Retry, Reject):
                body = json.dumps({"acks": [ack_id]}).encode()
                response = self._client.request(
                    "POST", f"{self._base}/ack", body, {"Content-Type": "application/json"} | self._channel
                )
                if _json_object(response.body).get("acks", {}).get(str(ack_id)) is True:
                    return
            time.sleep(pause)
            pause = min(2 * pause, 2)
        raise Retry(f"the indexers did not acknowledge within {self.ack_timeout}")


def _json_object(body: bytes) -> dict[str, Any]:
    with suppress(ValueError):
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
