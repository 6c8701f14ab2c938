import http.client
from contextlib import closing

import logferry


class Webhook(logferry.Sink, name="webhook"):
    """Post events to a server, as NDJSON."""

    server: str
    token: logferry.Secret

    def send(self, batch: logferry.Batch) -> None:
        headers = {"Authorization": f"Bearer {self.token.reveal()}"}
        with closing(http.client.HTTPConnection(self.server, timeout=30)) as connection:
            connection.request("POST", "/", batch.to_ndjson(), headers)
            status = connection.getresponse().status
        if status != 200:
            verdict = logferry.Reject if status == 400 else logferry.Retry
            raise verdict(f"{self.server} answered {status}")
