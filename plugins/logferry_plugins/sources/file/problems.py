"""Tells the operator what could not be read, and what is lost."""

import logferry
from logferry_plugins.sources.file.actions import ReportLoss
from logferry_plugins.sources.file.generation import Generation


class Problems:
    def __init__(self, context: logferry.Context) -> None:
        self._context = context
        self.has_failed = False
        """A file could not be read since the last scan began."""
        self.given_up: set[Generation] = set()
        """Deleted files that were closed because of max_deleted_size."""

    def complain(self, path: str, error: Exception | str) -> None:
        self.has_failed = True
        advice = "; let the agent's user read it, or exclude it" if isinstance(error, PermissionError) else ""
        self._context.log.warning(
            "cannot read %s: %s%s", path, getattr(error, "strerror", None) or error, advice
        )

    def report_damage(self, archive: str) -> None:
        self._context.count("lost files")
        self.complain(archive, "it is cut short or damaged, so only its start is read")

    def report_loss(self, loss: ReportLoss) -> None:
        self._context.count("lost files")
        self._context.count("lost bytes", loss.size)
        # Formatted here, since the log lets only a few messages of one form through, and each loss must show.
        self._context.log.warning(self._describe(loss))

    def _describe(self, loss: ReportLoss) -> str:
        generation, path = loss.generation, loss.generation.file.path
        if generation in self.given_up:
            self.given_up.remove(generation)
            return f"gave up {loss.size} unread bytes of the deleted {path}, as max_deleted_size asks"
        what = "was truncated" if generation.was_truncated else "has vanished"
        lost = f"{loss.size} unread bytes" if loss.size else f"anything after byte {generation.cursor.offset}"
        fix = "if it was rotated, name its place in `rotated`, and see that it is readable and not excluded"
        if loss.lookalike:
            fix = f"if {loss.lookalike} is its rotation, add a glob for it to `rotated`"
        return f"{path} {what} and no copy was found, so {lost} could not be sent; {fix}"
