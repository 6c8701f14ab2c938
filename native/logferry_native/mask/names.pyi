from typing import final

@final
class Finder:
    """Has a C interface only: see the .pxd file."""
