from collections.abc import Iterator
from contextlib import closing
from typing import Annotated
from urllib.parse import quote

import msgspec

import logferry
from logferry import Option, Problem, Secret
from logferry_plugins.sinks.http_client import check_url
from logferry_plugins.sinks.http_options import HttpOptions

# By default Splunk allows 1,000 rows and 50 MB in a save, and 50,000 rows and 50 MB in a result.
MOST_ROWS_A_SAVE = 1000
MOST_BYTES_A_SAVE = 8_000_000  # before escapes, which may make it six times as much
ROWS_A_PAGE = 5000
LONGEST_PAGE = 128 << 20


class SplunkKv(logferry.KvSink, HttpOptions, name="splunk_kv"):
    """Write rows to a collection, which must exist, of a Splunk KV Store."""

    url: Annotated[Secret, Option("The management port, like `https://splunk.example:8089`.")]
    app: Annotated[str, Option("The app that holds the collection.")] = "search"
    owner: Annotated[str, Option("The rows' owner. `nobody` shares them.")] = "nobody"

    def check(self) -> Iterator[Problem]:
        yield from super().check()
        yield from check_url("url", self.url.reveal())
        yield from self.check_credentials({})
        for option in ("app", "owner", "collection"):
            if not getattr(self, option).strip("."):
                yield Problem(option, "it needs a name")
        for field in self.value_fields:
            if "." in field or field.startswith(("$", "_")):
                yield Problem(
                    "lookup_fields",
                    f'Splunk takes no field like "{field}"; use no dot, and no leading $ or _',
                )

    def open(self, context: logferry.Context) -> None:
        self._client = self.client(self.url.reveal())

    def close(self) -> None:
        self._client.close()

    def write_rows(self, keys: list[str], rows: logferry.Batch) -> None:
        rest = rows.with_values("_key", keys)
        while rest:
            count = max(1, min(rest.count_within(MOST_BYTES_A_SAVE), MOST_ROWS_A_SAVE))
            body, rest = rest[:count].to_json_array(), rest[count:]
            answer = self._client.request(
                "POST", self._address("/batch_save"), body, {"Content-Type": "application/json"}
            )
            self._client.raise_for_status(answer)

    def read_rows(self) -> Iterator[logferry.Event]:
        skip = 0
        with closing(self.client(self.url.reveal())) as client:
            while True:
                address = self._address(f"?sort=_key%3A1&limit={ROWS_A_PAGE}&skip={skip}")
                answer = client.request("GET", address, None, {}, LONGEST_PAGE)
                client.raise_for_status(answer)
                page = msgspec.json.decode(answer.body, type=list[logferry.Event])
                if not page:  # a short page is not the last, since Splunk cuts results at its own limits
                    return
                yield from page
                skip += len(page)

    def _address(self, rest: str) -> str:
        owner, app, collection = (quote(name, safe="") for name in (self.owner, self.app, self.collection))
        base = self.url.reveal().rstrip("/")
        return f"{base}/servicesNS/{owner}/{app}/storage/collections/data/{collection}{rest}"


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [SplunkKv]
