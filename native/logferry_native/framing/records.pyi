from typing_extensions import disjoint_base

@disjoint_base
class Stage: ...

@disjoint_base
class Joiner(Stage): ...
