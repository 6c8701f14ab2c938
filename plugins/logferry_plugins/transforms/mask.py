import re
from collections.abc import Iterator
from typing import Annotated, ClassVar

import logferry
from logferry import Option, Problem, kernels

# A key of this many letters matches the end of any name, such as mypassword. A shorter one must start a word
# or be in capitals, so that "pass" matches db_pass, dbPass and DBPASS, but not bypass.
_LONG_KEY = 5
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?=[A-Z])|(?<=\\[nrt]))"
# A field whose name was taken gets the suffix _extracted, perhaps several times.
_NAME_END = r"(?:_extracted)*(?![A-Za-z0-9_.-])"


class Mask(logferry.Transform, name="mask"):
    """Redact secrets in every field, including nested fields and raw text."""

    safe_to_repeat: ClassVar[bool] = True

    keys: Annotated[
        tuple[str, ...],
        Option(
            "Redact the values of these keys, ignoring case. The wildcard `*` matches up to 64 letters, "
            "digits, `_`, `.` or `-`.",
            important=True,
        ),
    ] = ()
    patterns: Annotated[
        tuple[str, ...], Option("Redact text that matches these regexes.", syntax="regex", important=True)
    ] = ()
    replacement: Annotated[str, Option("The text that replaces each secret.")] = "***"

    stateless = True

    def check(self) -> Iterator[Problem]:
        if not self.keys and not self.patterns:
            yield Problem("", 'it hides nothing; add keys = ["password"], or patterns')
        if not all(re.search(r"[^\W_]", key) for key in self.keys):
            yield Problem("keys", "a key needs a letter or a digit")
        for pattern in self.patterns:
            try:
                kernels.Regex(pattern)
            except ValueError as error:
                yield Problem("patterns", str(error))

    def plan(self, plan: logferry.Plan) -> None:
        plan.outputs[logferry.MAIN] = plan.input()

    def open(self, context: logferry.Context) -> None:
        name = f"(?:{'|'.join(map(_key_pattern, self.keys))}){_NAME_END}"
        self._context = context
        self._mask = kernels.Mask(
            kernels.Regex(name) if self.keys else None,
            [kernels.Regex(pattern, never_empty=True) for pattern in self.patterns],
            self.replacement,
        )

    def apply(self, batch: logferry.Batch) -> logferry.Batch:
        masked, failures, _ = self._mask.run(logferry.number_events(batch))
        for index, reason in failures.items():
            self._context.dead_letter(batch[index : index + 1], reason)
        return masked


def _key_pattern(key: str) -> str:
    """Return a regex for a key, such that api_key also matches api-key and apiKey."""
    wildcards = {"*": r"[\w.-]{0,64}", **dict.fromkeys("-_. ", "[-_. ]?")}
    ending = key.lstrip("*")  # A match may start anywhere, so a leading wildcard would only cost time.
    pattern = "".join(wildcards.get(character) or re.escape(character) for character in ending)
    is_short = ending == key and sum(map(str.isalnum, key)) < _LONG_KEY
    return f"{_WORD_START if is_short else ''}(?i:{pattern})"


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Mask]
