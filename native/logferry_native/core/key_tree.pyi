from typing import final

@final
class KeyTree:
    def __new__(cls, old_keys: int, dropped: int) -> KeyTree: ...
