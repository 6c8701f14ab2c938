"""The paths by which commands name fields, such as `user.roles[0]`, and how commands read and set them."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct, structs

from logferry.spl.compiler import ExpressionCompiler
from logferry.spl.operands import Field, Operands
from logferry.spl.runtime import TEMPORARY, Operation
from logferry.spl.syntax import MAX_NESTING, Name
from logferry_native.spl.commands.base import Extend
from logferry_native.spl.commands.paths import Place
from logferry_native.spl.commands.reshape import Reshape
from logferry_native.spl.functions.json import MEMBER
from logferry_native.spl.nodes import ExprNode, Literal

Step = str | int | None
"""A member's name, an index, or None for every element."""


class Path(Struct, frozen=True):
    at: int
    parts: tuple[str, ...]
    """The names up to the first bracket. Any run of them from the start may be one flat field's name."""
    steps: tuple[Step, ...] = ()
    is_pattern: bool = False

    @property
    def is_flat(self) -> bool:
        return len(self.parts) == 1 and not self.steps

    @property
    def root(self) -> str:
        return self.parts[0]

    @property
    def name(self) -> str:
        return ".".join(self.parts) + "".join(
            f".{step}" if isinstance(step, str) else f"[{'*' if step is None else step}]"
            for step in self.steps
        )

    @property
    def roots(self) -> list[str]:
        """The top-level fields that it may lead through, in the order that expressions try them."""
        return [".".join(self.parts[:cut]) for cut in range(len(self.parts), 0, -1)]

    @property
    def routes(self) -> list[tuple[Step, ...]]:
        cuts = range(len(self.parts), 0, -1)
        return [(root, *self.parts[cut:], *self.steps) for root, cut in zip(self.roots, cuts, strict=True)]

    def is_within(self, other: "Path") -> bool:
        """Whether it is the other path, or leads through it."""
        return self.routes[-1][: len(other.routes[-1])] == other.routes[-1]

    def value(self, compiler: ExpressionCompiler) -> ExprNode:
        """The expression that reads it. Reports a path that cannot exist."""
        node = compiler.compile(Name(self.at, self.parts, is_quoted=False))
        for step in self.steps:
            node = MEMBER(node, Literal(step))
        return node

    def declare(self, compiler: ExpressionCompiler) -> None:
        """Add to the schema what setting this path may add to an event."""
        before, schema = compiler.schema, compiler.schema.adding([self.root])
        if self.is_flat or not (self.steps or before.allows(self.root)):
            compiler.schema = schema
        elif schema.fields is None:
            compiler.schema = schema.adding([self.name])
        else:  # A value that is not a map may be in the way, and then the new field is flat.
            compiler.schema = replace(schema, rare=schema.rare | {self.name})

    def place(self, source: str, *, overwrite: bool = True, absent_removes: bool = False) -> Operation:
        return Place(source, self.routes, self.name, overwrite=overwrite, absent_removes=absent_removes)


def read_path(operands: Operands, *, wildcard: bool = False) -> Path:
    scanner = operands.scanner
    word = r"[@\w*]+" if wildcard else r"@?\w+"
    first, at = operands.field(word if wildcard else r"@?[^\W\d]\w*")
    parts = [first]
    steps: list[Step] = []
    while len(parts) + len(steps) <= MAX_NESTING:
        if scanner.symbol("."):
            name = operands.field(word).name
            if steps:
                steps.append(name)
            else:
                parts.append(name)
        elif scanner.symbol("["):
            if index := scanner.take(r"-?[0-9]{1,18}"):
                steps.append(int(index))
            else:
                steps.append(
                    None if wildcard and scanner.symbol("*") else operands.text("an index, or a name")
                )
            scanner.expect("]")
        else:
            path = Path(at, tuple(parts), tuple(steps))
            return structs.replace(path, is_pattern=wildcard and "*" in path.name)
    raise scanner.error(f"a path has at most {MAX_NESTING} parts", at)


def require_distinct(operands: Operands, paths: Sequence[Path]) -> None:
    operands.distinct([Field(path.name, path.at) for path in paths])


class Staging:
    """Lets an operation that knows only top-level fields read and set paths, through temporary fields."""

    def __init__(self, operands: Operands, *, overwrite: bool = True) -> None:
        self._operands, self._overwrite = operands, overwrite
        self._names = (f"{TEMPORARY}{number}" for number in itertools.count())
        self._inputs: list[tuple[str, ExprNode]] = []
        self._outputs: dict[str, Operation] = {}

    def computed(self, value: ExprNode) -> str:
        """The top-level field that will hold this value of the original event."""
        self._inputs.append((next(self._names), value))
        return self._inputs[-1][0]

    def source(self, path: Path | None = None) -> str:
        """The top-level field that will hold the value at the path. By default, the path is read next."""
        path = path or read_path(self._operands)
        value = path.value(self._operands.compiler)
        return path.root if path.is_flat else self.computed(value)

    def target(self, path: Path) -> str:
        """The top-level field to set, whose value then goes to the path."""
        path.declare(self._operands.compiler)
        if path.is_flat:
            return path.root
        name = next(self._names)
        self._outputs[name] = path.place(name, overwrite=self._overwrite)
        return name

    def targets(self) -> list[str]:
        """Read a list of paths to set."""
        paths = self._operands.list_of(lambda: read_path(self._operands))
        require_distinct(self._operands, paths)
        return [self.target(path) for path in paths]

    @property
    def inputs(self) -> list[str]:
        return [name for name, _ in self._inputs]

    def around(self, *operations: Operation, drops_inputs: bool = False) -> list[Operation]:
        """The whole command. `drops_inputs` says that the operations remove the `inputs` themselves."""
        # An event may arrive with a field that is named like a temporary one.
        assignments = [*self._inputs, *((name, Literal(None)) for name in self._outputs)]
        before = [Extend(assignments)] if assignments else []
        after = [Reshape(dropped=self.inputs)] if self._inputs and not drops_inputs else []
        return [*before, *operations, *after, *self._outputs.values()]
