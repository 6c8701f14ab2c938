from typing_extensions import disjoint_base

@disjoint_base
class FramingStage: ...

@disjoint_base
class Joiner(FramingStage): ...
