from datetime import tzinfo
from typing import final

@final
class Zone:
    def __new__(cls, zone: tzinfo | None, from_local: bool) -> Zone: ...

def zone_named(name: str) -> tzinfo | None:
    """Return the time zone of this name, or None for the machine's. Raises ValueError if there is none."""
