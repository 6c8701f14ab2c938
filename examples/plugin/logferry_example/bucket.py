import hashlib
import time

import logferry


class Bucket(logferry.HttpSink, name="bucket"):
    """Store each batch as an object under `url`, in a folder for the day when it was read."""

    method = "PUT"
    content_type = "application/x-ndjson"
    batch_size: logferry.Size = logferry.Size("32MB")
    batch_wait: logferry.Duration = logferry.Duration("5m")

    def request_url(self, url: logferry.Url, batch: logferry.Batch) -> logferry.Url:
        day = time.strftime("%Y/%m/%d", time.gmtime(batch.origin(0).read_at // 10**9))
        # The same events get the same name, so a repeated request makes no second object.
        name = hashlib.sha256("".join(batch.event_ids()).encode()).hexdigest()[:32]
        return url.joined(f"/{day}/{name}.ndjson")

    def encode(self, batch: logferry.Batch) -> bytes:
        return batch.to_ndjson()
