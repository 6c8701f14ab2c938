from typing import final

from logferry_native.records import Joiner

@final
class Containers(Joiner): ...
