from typing import final

@final
class Decoder:
    """Has a C interface only: see the .pxd file."""
