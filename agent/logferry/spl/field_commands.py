"""The commands that set, keep, drop and regroup fields."""

import fnmatch
import re
from collections.abc import Callable

from logferry.api.schema import Schema
from logferry.spl.functions import follow_path
from logferry.spl.operands import FIELD, FIELD_OR_WILDCARD, Field, Operands
from logferry.spl.runtime import TEMPORARY, Operation
from logferry.spl.syntax import Name, Tree
from logferry_native.spl.commands.base import Extend
from logferry_native.spl.commands.reshape import Expand, Pack, Reshape
from logferry_native.spl.nodes import ExprNode, FieldValue
from logferry_native.values.regex import Regex

Column = tuple[Field, Tree]


def extend(operands: Operands) -> list[Operation]:
    compiler = operands.compiler

    def assignment() -> tuple[str, ExprNode]:
        name = operands.field().name
        operands.scanner.expect("=")
        value = compiler.assignment(name)
        compiler.schema = compiler.schema.adding([name])
        return name, value

    return [Extend(operands.list_of(assignment))]


def project(operands: Operands) -> list[Operation]:
    wildcard = bool(operands.flags("wildcard")["wildcard"])
    patterns: list[str] = []
    columns: list[Column] = []

    def column() -> None:
        field = operands.field(FIELD_OR_WILDCARD if wildcard else FIELD)
        if operands.scanner.symbol("="):
            columns.append((field, operands.compiler.parser.expression()))
        elif wildcard and "*" in field.name:
            patterns.append(field.name)
        else:
            columns.append((field, _read(operands, field)))

    operands.list_of(column)
    return _keep(operands, columns, patterns)


def select(operands: Operands) -> list[Operation]:
    scanner = operands.scanner
    patterns: list[str] = []
    columns: list[Column] = []

    def column() -> None:
        if scanner.symbol("*"):
            patterns.append("*")
            return
        tree = operands.compiler.parser.expression()
        if scanner.keyword("as"):
            columns.append((operands.field(), tree))
        elif isinstance(tree, Name):
            columns.append((Field(".".join(tree.parts), tree.at), tree))
        else:
            raise scanner.error("this value needs a name; add AS and one", tree.at)

    operands.list_of(column)
    return _keep(operands, columns, patterns)


def fields(operands: Operands) -> list[Operation]:
    removing = operands.scanner.take("[-+]") == "-"
    listed = [operands.field(FIELD_OR_WILDCARD)]
    while operands.scanner.symbol(",") or not operands.at_end:
        listed.append(operands.field(FIELD_OR_WILDCARD))
    patterns = [field.name for field in listed if "*" in field.name]
    exact = [field for field in listed if "*" not in field.name]
    if removing:
        return _drop(operands, exact, patterns)
    return _keep(operands, [(field, _read(operands, field)) for field in exact], patterns)


def project_away(operands: Operands) -> list[Operation]:
    wildcard = bool(operands.flags("wildcard")["wildcard"])
    listed = operands.list_of(lambda: operands.field(FIELD_OR_WILDCARD if wildcard else FIELD))
    patterns = [field.name for field in listed if wildcard and "*" in field.name]
    return _drop(operands, [field for field in listed if field.name not in patterns], patterns)


def project_rename(operands: Operands) -> list[Operation]:
    def renaming() -> tuple[Field, Field]:
        new = operands.field()
        operands.scanner.expect("=")
        old = operands.field()
        operands.compiler.require(*old)
        return new, old

    pairs = operands.list_of(renaming)
    new, old = (operands.distinct([pair[side] for pair in pairs]) for side in (0, 1))
    operands.compiler.schema = operands.compiler.schema.without(old).adding(new)
    return [Reshape(zip(new, old, strict=True), old)]


def expand_values(operands: Operands) -> list[Operation]:
    at, flags = operands.scanner.at, operands.flags("keep", path="", limit="0")
    source = operands.source()
    target = operands.field().name if operands.scanner.keyword("as") else source
    if not re.fullmatch("[0-9]{1,9}", flags["limit"]):
        raise operands.scanner.error("-limit takes a number", at)
    with operands.blaming(at):
        members = follow_path(FieldValue(source), flags["path"]) if flags["path"] else FieldValue(source)
    # The source field stays in the schema, since an event with nothing to expand keeps it.
    operands.compiler.schema = operands.compiler.schema.adding([target])
    return [Expand(members, target, None if flags["keep"] else source, int(flags["limit"]))]


def pack_fields(operands: Operands) -> list[Operation]:
    at, flags = operands.scanner.at, operands.flags("keep", ltrim="", include="", exclude="")
    operands.scanner.expect("as")
    target = operands.field().name
    with operands.blaming(at):
        included, excluded = (Regex(flags[flag]) if flags[flag] else None for flag in ("include", "exclude"))
    schema = operands.compiler.schema
    if not flags["keep"] and not flags["ltrim"]:
        schema = schema.keeping(
            lambda name: (included and not included.finds(name)) or (excluded and excluded.finds(name))
        )
        schema = schema if included or excluded else Schema.of([])
    operands.compiler.schema = schema.adding([target])
    return [Pack(target, included, excluded, flags["ltrim"], bool(flags["keep"]))]


def _read(operands: Operands, field: Field) -> Name:
    is_quoted = operands.scanner.text[field.at] in "'\""
    return Name(field.at, (field.name,) if is_quoted else tuple(field.name.split(".", 40)), is_quoted=False)


def _matcher(patterns: list[str]) -> Callable[[str], bool]:
    globs = [re.sub(r"[?\[]", r"[\g<0>]", pattern) for pattern in patterns]
    return lambda name: any(fnmatch.fnmatchcase(name, glob) for glob in globs)


def _keep(operands: Operands, columns: list[Column], patterns: list[str]) -> list[Operation]:
    compiler = operands.compiler
    names = operands.distinct([field for field, _ in columns])
    computed: list[tuple[str, ExprNode]] = []
    moves = []
    for name, (_, tree) in zip(names, columns, strict=True):
        tree = compiler.value_for(name, tree)
        node = compiler.compile(tree)
        if isinstance(tree, Name) and len(tree.parts) == 1:
            moves.append((name, tree.parts[0]))
        else:  # compute into a temporary field, so that later columns still see the original event
            computed.append((TEMPORARY + name, node))
            moves.append((name, TEMPORARY + name))
    compiler.schema = (compiler.schema.keeping(_matcher(patterns)) if patterns else Schema.of([])).adding(
        names
    )
    # Drop the columns' names too, or a wildcard would fill a null column from the old field of that name.
    reshape = Reshape(moves, [*names, *dict(computed)], patterns, keep_matching=True)
    return [Extend(computed), reshape] if computed else [reshape]


def _drop(operands: Operands, exact: list[Field], patterns: list[str]) -> list[Operation]:
    compiler, matches = operands.compiler, _matcher(patterns)
    for field in exact:
        compiler.require(*field)
    names = [name for name, _ in exact]
    compiler.schema = compiler.schema.without(names).keeping(lambda name: not matches(name))
    return [Reshape(dropped=names, patterns=patterns)]
