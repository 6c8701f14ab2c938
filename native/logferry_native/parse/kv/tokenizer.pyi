from typing import Literal, final

from logferry_native.parse.kv.separators import Separator

@final
class Tokenizer:
    """Finds pairs. `format` picks the rules for quotes and escapes. It belongs to one parser."""

    def __new__(
        cls,
        format: Literal["logfmt", "logstash", "query", "cef", "plain"],
        fields: Separator,
        values: Separator,
        *,
        lenient: bool = False,
        brackets: bool = False,
        bare_keys: bool = False,
    ) -> Tokenizer: ...
