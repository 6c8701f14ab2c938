class SpelledNumber(float):
    """A number that Python would spell otherwise, such as 1.10. It is written as it was read."""

    __slots__ = ("spelling",)
    spelling: str
