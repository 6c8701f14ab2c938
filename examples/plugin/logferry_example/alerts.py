import json
from collections.abc import Iterator

import logferry


class Alerts(logferry.HttpSource, name="alerts"):
    """Receive Alertmanager's webhook, as one event for each alert."""

    def decode(self, request: logferry.HttpRequest) -> Iterator[logferry.Event]:
        if request.path != "/alerts":
            raise logferry.HttpError(404, "Post to /alerts")
        for alert in json.loads(request.body)["alerts"]:
            yield {
                "message": alert["annotations"].get("summary", ""),
                "status": alert["status"],
                "labels": alert["labels"],
                "peer": request.peer,
            }
