import logferry


class Audit(logferry.PollingSource, name="audit"):
    """Read an audit log from an API that gives the entries after an id."""

    url: str
    token: logferry.Secret | None = None

    def open(self, context: logferry.Context) -> None:
        super().open(context)
        self.client = logferry.HttpClient(self.url, token=self.token)

    def poll(self, cursor: int | None) -> logferry.Page:
        entries = self.client.get(query={"after": cursor or 0}).json()["entries"]
        return logferry.Page(entries, entries[-1]["id"] if entries else cursor)

    def close(self) -> None:
        self.client.close()
