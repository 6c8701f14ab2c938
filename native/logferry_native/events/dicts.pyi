from typing import final

@final
class DictTemplate: ...

@final
class DictMaker: ...

@final
class RowMaker: ...
