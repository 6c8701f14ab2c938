from logferry_native.events.batch import Batch
from logferry_native.parse.merger import Merger

def parse_json(
    batch: Batch,
    source: str,
    target: str | None = None,
    keep_source: bool = True,
    *,
    prefix: str = "",
    merger: Merger | None = None,
) -> tuple[Batch, Batch]:
    """The events whose `source` is a JSON object, with its members added, and the others.

    Without a `merger`, the members are taken as they are, and none is read as the time.
    """
