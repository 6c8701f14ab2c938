"""Compiles an expression's syntax tree to native nodes."""

from collections.abc import Callable, Mapping
from typing import Any

from logferry.api.schema import Schema, missing_field
from logferry.messages.phrases import suggest
from logferry.spl import functions
from logferry.spl.functions import Arguments, BadArgument
from logferry.spl.scanner import Scanner
from logferry.spl.syntax import Apply, Constant, Name, Parser, Tree
from logferry_native.spl.functions.json import MEMBER
from logferry_native.spl.nodes import Coalesce, ExprNode, FieldValue, Literal

MAX_NODES = 100_000
MAX_NODE_DEPTH = 400


class ExpressionCompiler:
    """Compiles the expressions of one text. Commands update `schema` as they add and remove fields."""

    def __init__(
        self, scanner: Scanner, schema: Schema, plugin_functions: Mapping[str, Callable[..., Any]]
    ) -> None:
        self.scanner, self.schema = scanner, schema
        self.parser = Parser(scanner)
        self._definitions = functions.with_plugins(plugin_functions)

    def expression(self) -> ExprNode:
        return self.compile(self.parser.expression())

    def require(self, name: str, at: int, advice: str = "") -> None:
        if not self.schema.allows(name):
            self.scanner.report(missing_field(name, self.schema) + advice, at)

    def compile(self, tree: Tree) -> ExprNode:
        if isinstance(tree, Constant):
            return Literal(tree.value, is_number=tree.is_number)
        node = self._name(tree) if isinstance(tree, Name) else self._apply(tree)
        if node.size > MAX_NODES or node.depth > MAX_NODE_DEPTH:
            raise self.scanner.error("this expression is too large; split it with extend", tree.at)
        return node

    def _name(self, name: Name) -> ExprNode:
        """Compile a field reference. `a.b` is the field "a.b" if there is one, else member b of field a."""
        splits = [(".".join(name.parts[:cut]), name.parts[cut:]) for cut in range(len(name.parts), 0, -1)]
        candidates = [_follow(FieldValue(field), path) for field, path in splits if self.schema.allows(field)]
        if not candidates:
            quote = self.scanner.text_quote
            advice = f" (text goes in {quote}these{quote} quotes)" if name.is_quoted else ""
            self.require(name.parts[0], name.at, advice)
        return candidates[0] if len(candidates) == 1 else Coalesce(candidates)

    def _apply(self, call: Apply) -> ExprNode:
        nodes = [self.compile(argument) for argument in call.arguments]
        definition = self._definitions.get(call.function)
        try:
            if definition is None:
                known = filter(str.isidentifier, self._definitions)
                raise ValueError(f'no function "{call.function}"; {suggest(call.function, known)}')
            if not definition.min_arguments <= len(nodes) <= definition.max_arguments:
                raise ValueError(f"{call.function}() takes {definition.describe_count()}, not {len(nodes)}")
            return definition.make(Arguments(nodes, call.arguments, self.scanner.dialect))
        except BadArgument as error:
            self.scanner.report(str(error), error.at)
        except ValueError as error:
            self.scanner.report(str(error), call.at)
        return Literal(None)


def _follow(node: ExprNode, path: tuple[str, ...]) -> ExprNode:
    for member in path:
        node = MEMBER(node, Literal(member))
    return node
