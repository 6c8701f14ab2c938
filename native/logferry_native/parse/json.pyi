from logferry_native.events.batch import Batch

def parse_json(
    batch: Batch,
    source: str,
    target: str | None = None,
    keep_source: bool = True,
    *,
    prefix: str = "",
    overwrite: bool = True,
) -> tuple[Batch, Batch]:
    """The events whose `source` is a JSON object, with its members added, and the others."""
