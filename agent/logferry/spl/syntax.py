"""Parses an expression into a syntax tree."""

from __future__ import annotations

import re
from collections.abc import Callable

from msgspec import Struct

from logferry.spl.scanner import Scanner

MAX_NESTING = 40
MAX_DEPTH = 100
_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w)", re.ASCII)
_CONSTANTS = {"true": True, "false": False, "null": None}
_RESERVED = {"and", "or", "as", "is", "when", "then", "else"}


class Constant(Struct, frozen=True):
    at: int
    value: str | bool | None
    is_number: bool = False
    """If True, `value` is the number as text."""
    depth: int = 1


class Name(Struct, frozen=True):
    at: int
    parts: tuple[str, ...]
    is_quoted: bool
    depth: int = 1


class Apply(Struct, frozen=True):
    at: int
    function: str
    """The function or operator. An operator's name has a space or a symbol, so that no call can name it."""
    arguments: tuple[Tree, ...]
    depth: int


Tree = Constant | Name | Apply


class Parser:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._nesting = 0

    def expression(self) -> Tree:
        return self._nested(lambda: self._run_of("or", lambda: self._run_of("and", self._negation)))

    def _nested(self, parse: Callable[[], Tree]) -> Tree:
        if self._nesting == MAX_NESTING:
            raise self._scanner.error(f"this is nested more than {MAX_NESTING} deep; split it with extend")
        self._nesting += 1
        tree = parse()
        self._nesting -= 1
        return tree

    def _apply(self, at: int, function: str, *arguments: Tree) -> Apply:
        depth = 1 + max((argument.depth for argument in arguments), default=0)
        if depth > MAX_DEPTH:
            raise self._scanner.error(
                f"more than {MAX_DEPTH} operations are chained; split them with extend", at
            )
        return Apply(at, function, arguments, depth)

    def _run_of(self, keyword: str, operand: Callable[[], Tree]) -> Tree:
        operands = [operand()]
        while self._scanner.keyword(keyword):
            operands.append(operand())
        return self._apply(operands[0].at, f" {keyword}", *operands) if operands[1:] else operands[0]

    def _negation(self) -> Tree:
        at = self._scanner.at
        if self._scanner.keyword("not"):
            return self._apply(at, " not", self._nested(self._negation))
        return self._comparison()

    def _comparison(self) -> Tree:
        scanner, subject = self._scanner, self._concatenation()
        at = scanner.at
        if operator := scanner.take("<>|[<>!=]=|[<>=]"):
            subject = self._apply(
                at, {"<>": "!=", "==": "="}.get(operator, operator), subject, self._concatenation()
            )
        elif scanner.sees(r"(not\s+)?(in|like|between)\b"):
            negated = scanner.keyword("not")
            subject = self._membership(at, subject)
            subject = self._apply(at, " not", subject) if negated else subject
        if scanner.keyword("is"):
            function = "isnotnull" if scanner.keyword("not") else "isnull"
            scanner.expect("null")
            return self._apply(at, function, subject)
        return subject

    def _membership(self, at: int, subject: Tree) -> Tree:
        scanner = self._scanner
        if scanner.keyword("in"):
            scanner.expect("(")
            if scanner.sees(r"\)"):
                raise scanner.expected("a value")
            return self._apply(at, "=", subject, *self._arguments())
        if scanner.keyword("like"):
            pattern = self._concatenation()
            return self._apply(
                at, "like", subject, pattern, *([self._primary()] if scanner.keyword("escape") else [])
            )
        scanner.expect("between")
        lower_bound = self._concatenation()
        scanner.expect("and")
        return self._apply(at, " between", subject, lower_bound, self._concatenation())

    def _concatenation(self) -> Tree:
        return self._chain(
            r"\|\|", lambda: self._chain("[-+]", lambda: self._chain(r"[*%]|/(?!\*)", self._signed))
        )

    def _chain(self, operators: str, operand: Callable[[], Tree]) -> Tree:
        tree = operand()
        while True:
            at, operator = self._scanner.at, self._scanner.take(operators)
            if operator is None:
                return tree
            right = operand()
            joins = (
                operator == "+" and self._scanner.dialect == "spl2" and (_is_text(tree) or _is_text(right))
            )
            tree = self._apply(at, "concat" if joins or operator == "||" else operator, tree, right)

    def _signed(self) -> Tree:
        scanner = self._scanner
        at, sign = scanner.at, scanner.take("[-+]")
        if number := scanner.take(_NUMBER):
            return Constant(at, ("-" if sign == "-" else "") + _as_json(number), is_number=True)
        if sign:
            return self._apply(at, sign, Constant(at, "0", is_number=True), self._nested(self._signed))
        tree = self._primary()
        while True:
            at = scanner.at
            if scanner.symbol("["):
                tree = self._apply(at, "[]", tree, self.expression())
                scanner.expect("]")
            elif scanner.symbol("."):
                if scanner.dialect == "spl2" and (
                    scanner.text[at - 1].isspace() or scanner.at > at + 1 or scanner.sees('"')
                ):
                    raise scanner.error('in SPL2, "." reads a member, as in a.b; join text with +', at)
                member = self._name_part()
                if isinstance(tree, Name):
                    tree = Name(tree.at, (*tree.parts, member), is_quoted=False)
                    if len(tree.parts) > MAX_NESTING:
                        raise scanner.error(f"a path has at most {MAX_NESTING} parts", at)
                else:
                    tree = self._apply(at, "[]", tree, Constant(at, member))
            else:
                return tree

    def _name_part(self) -> str:
        name = self._scanner.word() or self._scanner.any_quoted()
        if name is None:
            raise self._scanner.expected("a field's name")
        return name

    def _primary(self) -> Tree:
        scanner, at = self._scanner, self._scanner.at
        if (text := scanner.quoted(scanner.text_quote)) is not None:
            return Constant(at, text)
        if (name := scanner.quoted(scanner.name_quote)) is not None:
            return Name(at, (name,), is_quoted=True)
        if scanner.symbol("("):
            tree = self.expression()
            scanner.expect(")")
            return tree
        word = scanner.word()
        if word is None:
            raise scanner.expected("a value, a field or a function")
        lower = word.lower()
        if lower in _RESERVED:
            raise scanner.error(
                f"expected a value before {lower.upper()}; a field of this name needs quotes", at
            )
        if lower == "case":
            return self._case(at)
        if not scanner.symbol("("):
            return (
                Constant(at, _CONSTANTS[lower]) if lower in _CONSTANTS else Name(at, (word,), is_quoted=False)
            )
        return self._cast(at) if lower in ("cast", "try_cast") else self._apply(at, lower, *self._arguments())

    def _arguments(self) -> list[Tree]:
        arguments: list[Tree] = []
        while not self._scanner.symbol(")"):
            if arguments and not self._scanner.symbol(","):
                raise self._scanner.expected('"," or ")"')
            arguments.append(self.expression())
        return arguments

    def _cast(self, at: int) -> Tree:
        scanner, value = self._scanner, self.expression()
        if not scanner.symbol(","):
            scanner.expect("as")
        type_at, name = scanner.at, scanner.word() or scanner.any_quoted()
        if name is None:
            raise scanner.expected("a type")
        scanner.expect(")")
        return self._apply(at, " cast", value, Constant(type_at, name.lower()))

    def _case(self, at: int) -> Tree:
        scanner, subject = self._scanner, None
        if scanner.symbol("("):
            start, inside = scanner.at, self._arguments()
            if len(inside) > 1:  # Splunk's case(condition, result, ...)
                return self._apply(at, " case", *inside)
            if not inside:
                raise scanner.error("expected a value", start)
            subject = inside[0]
        elif not scanner.sees(r"when\b"):
            subject = self.expression()
        parts: list[Tree] = []
        while not parts or scanner.sees(r"when\b"):
            scanner.expect("when")
            parts.append(self.expression())
            scanner.expect("then")
            parts.append(self.expression())
        if scanner.keyword("else"):
            parts.append(self.expression())
        scanner.expect("end")
        return (
            self._apply(at, " case", *parts)
            if subject is None
            else self._apply(at, " case of", subject, *parts)
        )


def _is_text(tree: Tree) -> bool:
    if isinstance(tree, Constant):
        return isinstance(tree.value, str) and not tree.is_number
    return isinstance(tree, Apply) and tree.function == "concat"


def _as_json(number: str) -> str:
    """Rewrite a number as valid JSON, which does not allow `007`, `.5` or `5.`."""
    return re.sub(r"\.(?!\d)", ".0", re.sub(r"^0*(?=\d)", "", "0" + number))
