from typing import final

@final
class StructuredDataReader: ...
