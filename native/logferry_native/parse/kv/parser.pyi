from collections.abc import Mapping, Sequence
from typing import Any, final

from logferry_native.events.batch import Batch
from logferry_native.parse.kv.edit import Editor
from logferry_native.parse.kv.tokenizer import Tokenizer
from logferry_native.parse.merger import Merger

@final
class KvParser:
    """The arguments are the `kv` transform's options; `timeout` is in seconds.

    Without a `merger`, the pairs are taken as they are, and none is read as the time.
    """

    def __new__(
        cls,
        tokenizer: Tokenizer,
        *,
        source: str = "message",
        target: str | None = None,
        keep_source: bool = True,
        key_editor: Editor | None = None,
        value_editor: Editor | None = None,
        include_keys: Sequence[str] = (),
        exclude_keys: Sequence[str] = (),
        prefix: str = "",
        default_keys: Mapping[str, Any] | None = None,
        allow_empty_values: bool = True,
        allow_duplicate_values: bool = True,
        recursive: bool = False,
        timeout: float = 0,
        tag_on_timeout: Sequence[str] = (),
        tag_on_failure: Sequence[str] = (),
        merger: Merger | None = None,
    ) -> KvParser: ...
    def parse(self, batch: Batch) -> tuple[Batch, Batch]:
        """The events that gained a pair, and the others."""
