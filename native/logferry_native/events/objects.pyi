class SpelledNumber(float):
    """A number that Python would spell otherwise, such as 1.10. It is written as it was read."""

    __slots__ = ("spelling",)
    spelling: str

def naming_field(name: str, error: TypeError | ValueError) -> TypeError | ValueError:
    """The error about a value, with the name of its field."""
