import re
from collections.abc import Iterator
from typing import Annotated

import logferry
from logferry import Option, Problem, kernels

# A key matches only at the start of a word: "password" matches in db_password, in dbPassword, and after
# an escape such as \n, but not in mypassword.
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=[a-z0-9])(?=[A-Z])|(?<=\\[nrt]))"
_SEPARATOR = r"""\\*["']?[ \t]*(?:=>|[=:])[ \t]*"""


class Mask(logferry.Transform, name="mask"):
    """Redact secrets in every field, including nested fields and raw text."""

    keys: Annotated[
        tuple[str, ...],
        Option(
            "Redact the values of these keys, ignoring case. The wildcard `*` matches up to 64 letters, "
            "digits, `_`, `.` or `-`."
        ),
    ] = ()
    patterns: Annotated[tuple[str, ...], Option("Redact text that matches these regexes.")] = ()
    replacement: Annotated[str, Option("The text that replaces each secret.")] = "***"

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
        key = f"{_WORD_START}(?i:{'|'.join(map(_key_pattern, self.keys))})"
        self._context = context
        self._mask = kernels.Mask(
            kernels.Regex(rf"{key}\z") if self.keys else None,
            kernels.Regex(key + _SEPARATOR) if self.keys else None,
            [kernels.Regex(pattern, never_empty=True) for pattern in self.patterns],
            self.replacement,
        )

    def apply(self, batch: logferry.Batch) -> logferry.Batch:
        masked, failures, _ = self._mask.run(kernels.number_events(batch))
        for index, reason in failures.items():
            self._context.dead_letter(batch[index : index + 1], reason)
        return masked


def _key_pattern(key: str) -> str:
    """Return a regex for a key, such that api_key also matches api-key and apiKey."""
    wildcards = {"*": r"[\w.-]{0,64}", **dict.fromkeys("-_. ", "[-_. ]?")}
    return "".join(wildcards.get(character) or re.escape(character) for character in key)


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Mask]
