from typing import final

@final
class Store: ...
