from typing import final

@final
class Echoes:
    """Has a C interface only: see the .pxd file."""
