"""The commands that set, keep, drop and regroup fields."""

import fnmatch
import re
from collections.abc import Callable, Iterable

from logferry.api.schema import Schema
from logferry.spl.functions import follow_path
from logferry.spl.operands import Operands
from logferry.spl.paths import Path, Staging, Step, read_path, require_distinct
from logferry.spl.runtime import TEMPORARY, Operation
from logferry.spl.syntax import Name, Tree
from logferry_native.spl.commands.base import Extend
from logferry_native.spl.commands.paths import Prune
from logferry_native.spl.commands.reshape import Expand, Pack, Reshape
from logferry_native.spl.functions.maps import HAS_MEMBERS
from logferry_native.spl.nodes import Case, ExprNode, FieldValue, Literal
from logferry_native.values.regex import Regex

Column = tuple[Path, Tree | None]
"""A path and its new value, or None to keep what is there."""


def extend(operands: Operands) -> list[Operation]:
    compiler = operands.compiler
    operations: list[Operation] = []
    waiting: list[tuple[str, ExprNode]] = []

    def assignment() -> None:
        path = read_path(operands)
        operands.scanner.expect("=")
        if path.is_flat:
            waiting.append((path.root, compiler.assignment(path.root)))
        else:  # It is moved at once, so that later assignments see it in its place.
            operations.append(Extend([*waiting, (TEMPORARY, compiler.expression())]))
            operations.append(path.place(TEMPORARY, absent_removes=True))
            waiting.clear()
            compiler.field_kinds.pop(path.root, None)
        path.declare(compiler)

    operands.list_of(assignment)
    return [*operations, Extend(waiting)] if waiting else operations


def project(operands: Operands) -> list[Operation]:
    wildcard = bool(operands.flags("wildcard")["wildcard"])

    def column() -> Column:
        path = read_path(operands, wildcard=wildcard)
        if not operands.scanner.symbol("="):
            return path, None
        if path.is_pattern:
            raise operands.scanner.error("a name that is set cannot have a wildcard", path.at)
        return path, operands.compiler.parser.expression()

    return _keep(operands, operands.list_of(column))


def select(operands: Operands) -> list[Operation]:
    scanner = operands.scanner

    def column() -> Column:
        at = scanner.at
        if scanner.symbol("*"):
            return Path(at, ("*",), is_pattern=True), None
        tree = operands.compiler.parser.expression()
        if scanner.keyword("as"):
            return read_path(operands), tree
        if not isinstance(tree, Name):
            raise scanner.error("this value needs a name; add AS and one", tree.at)
        return Path(tree.at, tree.parts), tree if len(tree.parts) == 1 else None

    return _keep(operands, operands.list_of(column))


def fields(operands: Operands) -> list[Operation]:
    removing = operands.scanner.take("[-+]") == "-"
    listed = [read_path(operands, wildcard=True)]
    while operands.scanner.symbol(",") or not operands.at_end:
        listed.append(read_path(operands, wildcard=True))
    return _drop(operands, listed) if removing else _keep(operands, [(path, None) for path in listed])


def project_away(operands: Operands) -> list[Operation]:
    wildcard = bool(operands.flags("wildcard")["wildcard"])
    return _drop(operands, operands.list_of(lambda: read_path(operands, wildcard=wildcard)))


def project_rename(operands: Operands) -> list[Operation]:
    def renaming() -> tuple[Path, Path]:
        new = read_path(operands)
        operands.scanner.expect("=")
        return new, read_path(operands)

    pairs = operands.list_of(renaming)
    new, old = ([pair[side] for pair in pairs] for side in (0, 1))
    require_distinct(operands, new)
    require_distinct(operands, old)
    staging = Staging(operands)
    sources = [staging.source(path) for path in old]
    operands.compiler.schema = operands.compiler.schema.without(path.name for path in old if not path.steps)
    # Removing an element shifts the rest of its list, so those are set first.
    early = [path for path in new if _is_in_shifted_list(operands, path, old)]
    operations: list[Operation] = []
    moves = []
    for path, source in zip(new, sources, strict=True):
        if path in early:
            path.declare(operands.compiler)
            operations.append(path.place(source))
        else:
            moves.append((staging.target(path), source))
    if nested := _routes(path for path in old if not path.is_flat and not any(map(path.is_within, early))):
        operations.append(Prune(nested))
    return staging.around(*operations, Reshape(moves, sources), drops_inputs=True)


def _is_in_shifted_list(operands: Operands, target: Path, removed: list[Path]) -> bool:
    shifted = False
    for path in removed:
        *parent, index = path.routes[-1]
        route = target.routes[-1]
        other = (
            route[len(parent)] if len(route) > len(parent) and list(route[: len(parent)]) == parent else None
        )
        if not (isinstance(index, int) and isinstance(other, int)):
            continue
        if (index < 0) != (other < 0):
            raise operands.scanner.error("count both from the same end of the list, or use extend", target.at)
        if target.is_within(path) and not path.is_within(target):
            raise operands.scanner.error("an element cannot move into itself; use extend", target.at)
        shifted = True
    return shifted


def expand_values(operands: Operands) -> list[Operation]:
    at, flags = operands.scanner.at, operands.flags("keep", path="", limit="0")
    source = read_path(operands)
    members = source.value(operands.compiler)
    target = read_path(operands) if operands.scanner.keyword("as") else source
    if not re.fullmatch("[0-9]{1,9}", flags["limit"]):
        raise operands.scanner.error("-limit takes a number", at)
    with operands.blaming(at):
        members = follow_path(members, flags["path"]) if flags["path"] else members
    operands.compiler.is_stateless = False  # a batch's events share a limit on memory
    # The source field stays in the schema, since an event with nothing to expand keeps it.
    staging, limit = Staging(operands), int(flags["limit"])
    name = staging.target(target)
    if source.is_flat:
        return staging.around(Expand(members, name, None if flags["keep"] else source.root, limit))
    # The list leaves its parent first, or each new event would have to read through all of it.
    taken = staging.computed(Case([HAS_MEMBERS(members), members]))
    clearing: list[Operation] = [] if flags["keep"] else [Prune(source.routes, only_with=taken)]
    if target.routes == source.routes:  # A filler holds its place.
        filler = Case([HAS_MEMBERS(FieldValue(taken)), Literal(0)])
        clearing = [Extend([(TEMPORARY, filler)]), source.place(TEMPORARY)]
    return staging.around(*clearing, Expand(FieldValue(taken), name, taken, limit), drops_inputs=True)


def pack_fields(operands: Operands) -> list[Operation]:
    at, flags = operands.scanner.at, operands.flags("keep", ltrim="", include="", exclude="")
    operands.scanner.expect("as")
    target = read_path(operands)
    with operands.blaming(at):
        included, excluded = (Regex(flags[flag]) if flags[flag] else None for flag in ("include", "exclude"))
    schema = operands.compiler.schema
    if not flags["keep"] and not flags["ltrim"]:
        schema = schema.keeping(
            lambda name: (included and not included.finds(name)) or (excluded and excluded.finds(name))
        )
        schema = schema if included or excluded else Schema.of([])
    operands.compiler.schema = schema
    staging = Staging(operands)
    return staging.around(
        Pack(staging.target(target), included, excluded, flags["ltrim"], bool(flags["keep"]))
    )


def _routes(paths: Iterable[Path]) -> list[tuple[Step, ...]]:
    return [route for path in paths for route in path.routes]


def _matcher(patterns: list[str]) -> Callable[[str], bool]:
    globs = [re.sub(r"[?\[]", r"[\g<0>]", pattern) for pattern in patterns]
    return lambda name: any(fnmatch.fnmatchcase(name, glob) for glob in globs)


def _keep(operands: Operands, columns: list[Column]) -> list[Operation]:
    compiler, staging = operands.compiler, Staging(operands)
    patterns = [path for path, _ in columns if path.is_pattern]
    columns = [(path, tree) for path, tree in columns if not path.is_pattern]
    require_distinct(operands, [path for path, _ in columns])
    kept = [path for path, tree in columns if tree is None]
    prunes = not all(path.is_flat for path in [*kept, *patterns])

    sources: list[list[str]] = []  # for each column, the top-level fields that it is taken from
    for path, tree in columns:
        if tree is not None and path.is_flat:
            tree = compiler.value_for(path.root, tree)
        value = path.value(compiler) if tree is None else compiler.compile(tree)
        if tree is None:
            sources.append([root for root in path.roots if path.is_flat or compiler.schema.allows(root)])
        elif isinstance(tree, Name) and len(tree.parts) == 1 and not prunes:
            sources.append([tree.parts[0]])
        else:  # compute into a temporary field, so that later columns still see the original event
            sources.append([staging.computed(value)])

    globs = [root for path in patterns for root in path.roots]
    compiler.schema = compiler.schema.keeping(_matcher(globs)) if globs else Schema.of([])
    moves = []
    for (path, tree), names in zip(columns, sources, strict=True):
        if tree is None:
            _declare_kept(operands, names)
            moves += [(name, name) for name in names]
        else:
            moves.append((staging.target(path), names[0]))
    # Drop the columns' names too, or a wildcard would fill a null column from the old field of that name.
    reshape = Reshape(moves, [*dict(moves), *staging.inputs], globs, keep_matching=True)
    routes = [*_routes(kept), *((name,) for name in staging.inputs)]
    pruning = [Prune(routes, _routes(patterns), keep=True)] if prunes else []
    return staging.around(*pruning, reshape, drops_inputs=True)


def _declare_kept(operands: Operands, roots: list[str]) -> None:
    """The shortest name is the likely one. The others are flat fields with dots, which a stream may lack."""
    schema = operands.compiler.schema.adding(roots[-1:])
    if schema.fields is None:
        operands.compiler.schema = schema.adding(roots)
    else:
        operands.compiler.schema = Schema.of(schema.fields, schema.rare.union(roots[:-1]))


def _drop(operands: Operands, paths: list[Path]) -> list[Operation]:
    compiler = operands.compiler
    exact = [path for path in paths if not path.is_pattern]
    patterns = [path for path in paths if path.is_pattern]
    for path in exact:
        path.value(compiler)
    if (known := compiler.schema.fields) is not None:
        for path in patterns:
            if path.is_flat and not any(map(_matcher([path.root]), known | compiler.schema.rare)):
                operands.scanner.report(
                    f'no field like "{path.name}" can be here; parse it out first', path.at
                )
    names, globs = ([path.name for path in group if not path.steps] for group in (exact, patterns))
    matches = _matcher(globs)
    compiler.schema = compiler.schema.without(names).keeping(lambda name: not matches(name))
    if all(path.is_flat for path in paths):
        return [Reshape(dropped=names, patterns=globs)]
    return [Prune(_routes(exact), _routes(patterns))]
