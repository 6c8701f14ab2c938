"""The commands that filter events. They differ on null: `where` drops the event, and `drop` keeps it."""

from logferry.spl.operands import Operands
from logferry.spl.runtime import Operation
from logferry_native.spl.commands.base import Where
from logferry_native.spl.filters import Condition
from logferry_native.spl.nodes import Case, Literal


def where(operands: Operands) -> list[Operation]:
    compiler = operands.compiler
    return [Where(Condition(compiler.condition(), compiler.counters.undecided))]


def drop(operands: Operands) -> list[Operation]:
    at, tree = operands.scanner.at, operands.compiler.parser.expression()
    if operands.scanner.sees(","):
        raise operands.scanner.error("drop removes events; to remove fields, use project-away", at)
    return [Where(Case([operands.compiler.condition(tree), Literal(False), Literal(True)]))]
