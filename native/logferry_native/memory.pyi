from typing import final

@final
class Scratch: ...

@final
class Body:
    def __new__(cls, capacity: int) -> Body: ...

def keep_freed_memory() -> None: ...
