"""Compiles an expression's syntax tree to native nodes."""

from collections.abc import Callable, Mapping
from typing import Any

from logferry.api.schema import Schema, missing_field
from logferry.messages.phrases import suggest
from logferry.spl import functions, kinds, splunk
from logferry.spl.event_time import TIMESTAMP, is_never_a_time, or_old_time
from logferry.spl.functions import Arguments, BadArgument
from logferry.spl.kinds import Kind
from logferry.spl.runtime import Counters
from logferry.spl.scanner import Scanner
from logferry.spl.syntax import Apply, Constant, Name, Parser, Tree
from logferry_native.spl.functions.json import MEMBER
from logferry_native.spl.functions.match import RegexExtract
from logferry_native.spl.functions.time import CastTime, ParseTime
from logferry_native.spl.nodes import Call, Coalesce, ExprNode, FieldValue, Literal, PythonCall

MAX_NODES = 100_000
MAX_NODE_DEPTH = 400


class ExpressionCompiler:
    """Compiles the expressions of one text. Commands update `schema` as they add and remove fields."""

    def __init__(
        self, scanner: Scanner, schema: Schema, plugin_functions: Mapping[str, Callable[..., Any]]
    ) -> None:
        self.scanner, self.schema = scanner, schema
        self.parser = Parser(scanner)
        self.counters = Counters()
        self.is_stateless = True
        """See `Program.is_stateless`."""
        self.field_kinds: dict[str, Kind] = {}
        """What is known of the fields that `extend` has set. Any command that may change them clears it."""
        self.bad_time_at: int | None = None
        """Where the latest command gave `timestamp` a value that cannot be a time."""
        self._is_splunk, self._plugin_functions = scanner.dialect == "spl2", plugin_functions
        built_in = splunk.DEFINITIONS if self._is_splunk else functions.BUILT_IN
        self._definitions = functions.with_plugins(built_in, plugin_functions)
        self._kinds: dict[ExprNode, Kind] = {}

    def expression(self) -> ExprNode:
        return self.compile(self.parser.expression())

    def condition(self, tree: Tree | None = None) -> ExprNode:
        tree = tree or self.parser.expression()
        node = self.compile(tree)
        try:
            kinds.check_conversion(self.kind_of(node), "b")
        except ValueError as error:
            self.scanner.report(str(error), tree.at)
        return node

    def assignment(self, name: str) -> ExprNode:
        """Compile the next expression as the new value of a field, which later expressions will see."""
        node = self.compile(self.value_for(name, self.parser.expression()))
        root, kind = name.partition(".")[0], self.kind_of(node)
        self.field_kinds.pop(root, None)
        if name == root and kind.type != "null":
            self.field_kinds[name] = kind._replace(constant=None)  # a program may set its own switches
        return node

    def value_for(self, name: str, tree: Tree) -> Tree:
        """The expression to evaluate when `tree` is assigned to the field."""
        if name != TIMESTAMP:
            return tree
        self.bad_time_at = tree.at if is_never_a_time(tree) else None
        return or_old_time(tree) if self.schema.allows(name) else tree

    def require(self, name: str, at: int, advice: str = "") -> None:
        if not self.schema.allows(name):
            self.scanner.report(missing_field(name, self.schema) + advice, at)

    def compile(self, tree: Tree) -> ExprNode:
        if isinstance(tree, Constant):
            literal = Literal(tree.value, is_number=tree.is_number)
            self._kinds[literal] = kinds.of_constant(tree)
            return literal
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
        elif len(name.parts) == 1 and name.parts[0] in self.field_kinds:
            self._kinds[candidates[0]] = self.field_kinds[name.parts[0]]
        if candidates and name.parts == (TIMESTAMP,) and self.kind_of(candidates[0]) == kinds.ANYTHING:
            self._kinds[candidates[0]] = Kind("anything", is_time=True)
        return candidates[0] if len(candidates) == 1 else Coalesce(candidates)

    def _apply(self, call: Apply) -> ExprNode:
        nodes = [self.compile(argument) for argument in call.arguments]
        definition = self._definitions.get(call.function)
        try:
            if definition is None and self._is_splunk and call.function in splunk.COUNTERPARTS:
                raise ValueError(f'no function "{call.function}"; use {splunk.COUNTERPARTS[call.function]}')
            if definition is None:
                known = filter(str.isidentifier, self._definitions)
                raise ValueError(f'no function "{call.function}"; {suggest(call.function, known)}')
            if not definition.min_arguments <= len(nodes) <= definition.max_arguments:
                raise ValueError(f"{call.function}() takes {definition.describe_count()}, not {len(nodes)}")
            arguments = Arguments(nodes, call.arguments, list(map(self.kind_of, nodes)), self.scanner.dialect)
            node = definition.make(arguments)
            self.is_stateless &= not isinstance(node, PythonCall)
            if call.function not in self._plugin_functions:
                self._check(call, arguments, node)
            if isinstance(node, ParseTime | CastTime):
                self.counters.misses.append(("failed time parses", node))
            elif isinstance(node, RegexExtract) and call.function == "regexp_extract":
                self.counters.misses.append(("regex misses", node))
            return node
        except BadArgument as error:
            self.scanner.report(str(error), error.at)
        except ValueError as error:
            self.scanner.report(str(error), call.at)
        return Literal(None)

    def kind_of(self, node: ExprNode) -> Kind:
        return self._kinds.get(node, kinds.ANYTHING)

    def _check(self, call: Apply, arguments: Arguments, node: ExprNode) -> None:
        """Raise ValueError if the call can never work, and otherwise note the kind of its result."""
        # from_unixtime(timestamp) is how a program converts a number that it has captured there.
        converts = call.function != "from_unixtime" or arguments.kinds[0].type != "anything"
        for argument, letter in node.arguments if isinstance(node, Call) and converts else ():
            kinds.check_conversion(self.kind_of(argument), letter)
        kinds.check_call(call, arguments.kinds)
        self._kinds[node] = (splunk.result_of if self._is_splunk else kinds.of_result)(call, arguments.kinds)


def _follow(node: ExprNode, path: tuple[str, ...]) -> ExprNode:
    for member in path:
        node = MEMBER(node, Literal(member))
    return node
