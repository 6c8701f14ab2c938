from typing import final

@final
class Shapes:
    def __new__(cls, old_keys: int, dropped: int) -> Shapes: ...
