import re
from collections.abc import Iterator
from typing import Annotated

import logferry
from logferry import Option, Problem, kernels

# A key must start a word. "password" starts one in db_password and dbPassword, and after an escape such as
# \n.
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=[a-z0-9])(?=[A-Z])|(?<=\\[nrt]))"
_SEPARATOR = r"""\\*["']?[ \t]*(?:=>|[=:])[ \t]*"""


class Mask(logferry.Transform, name="mask"):
    """Hide secrets in every field, nested ones and raw text included."""

    keys: Annotated[
        tuple[str, ...],
        Option("Hide the values of these names, in any letter case. `*` is any run of letters."),
    ] = ()
    patterns: Annotated[tuple[str, ...], Option("Hide what these regexes match.")] = ()
    replacement: Annotated[str, Option("What stands in a secret's place.")] = "***"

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
        masked, failures, _ = self._mask.run(kernels.number_turns(batch))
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
