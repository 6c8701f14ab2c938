"""The slow, obvious twins of the native kernels."""

import json
import re
from urllib.parse import unquote_to_bytes


def text(data):
    return data.decode(errors="replace")


def pieces(line, limit):
    """A line's events, as (text, piece)."""
    parts = []
    while len(line) > limit:
        cut = next((at for at in range(limit, limit - 4, -1) if line[at] & 0xC0 != 0x80), limit)
        parts.append(line[:cut])
        line = line[cut:]
    parts.append(line)
    names = [None] if len(parts) == 1 else ["first", *["middle"] * (len(parts) - 2), "last"]
    return list(zip(map(text, parts), names, strict=True))


def frame(data, limit):
    *lines, half = [line.lstrip(b"\0") for line in data.removeprefix(b"\xef\xbb\xbf").split(b"\n")]
    return [
        event for line in lines + [half] * bool(half) for event in pieces(line.removesuffix(b"\r"), limit)
    ]


class Number(str):
    def __eq__(self, other):
        return isinstance(other, Number) and str(self) == str(other)

    __hash__ = str.__hash__


def strict_json(line):
    """Numbers as they are spelled, lone surrogates replaced, NaN refused."""

    def mend(value):
        if isinstance(value, dict):
            return {mend(key): mend(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(mend, value))
        return re.sub("[\ud800-\udfff]", "\ufffd", value) if type(value) is str else value

    def refuse(name):
        raise ValueError(name)

    return mend(json.loads(line, parse_int=Number, parse_float=Number, parse_constant=refuse))


def _unescape_bytes(found):
    if not found[1]:
        return found[0]
    characters = bytes.fromhex(found[1].replace(b"\\x", b"").decode()).decode(errors="surrogateescape")
    written, at = b"", 0
    for character in characters:
        is_byte = "\udc80" <= character <= "\udcff"
        written += b"\\" + found[1][at : at + 4] if is_byte else json.dumps(character)[1:-1].encode()
        at += 4 if is_byte else 4 * len(character.encode())
    return written


def repaired_json(data):
    """With nginx's \\xNN decoded, and NaN and Infinity in quotes."""

    def repair(token):
        if token[1]:
            return b'"%s"' % token[1]
        return re.sub(rb"((?:\\x[0-9a-fA-F]{2})+)|\\.", _unescape_bytes, token[0], flags=re.DOTALL)

    return re.sub(rb'"(?:\\.|[^"\\])*"?|(NaN|-?Infinity)(?=[ \t\r\n]*[,\]}])', repair, data, flags=re.DOTALL)


def json_object(data):
    try:
        value = strict_json(text(repaired_json(data)).removeprefix("\ufeff"))
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def gather(pairs):
    values = {}
    for key, value in pairs:
        values.setdefault(text(key), []).append(value if value is True else text(value))
    return {key: found[0] if len(found) == 1 else found for key, found in values.items()}


_ESCAPE = re.compile(
    rb'\\(?:[abfnrtv\\"/]|x[0-9a-fA-F]{2}|[0-3][0-7]{2}|U(?:0010|000[1-9a-fA-F]|0000(?![dD][89a-fA-F]))[0-9a-fA-F]{4}'
    rb"|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4})"
)


def _unescape(found):
    escape = found[0]
    if escape[1:2] == b"u":
        return strict_json(f'"{escape.decode()}"').encode()
    if escape == rb"\/":
        return b"/"
    return escape.decode("unicode_escape").encode("utf-8" if escape[1:2] == b"U" else "latin-1")


def _starts_windows_path(value, at):
    """Whether the backslash at this index is the first of C:\\new or \\\\server\\new."""
    if at == 0:
        return bool(re.match(rb"\\\\[\w.-]+\\[^\W_]", value))
    if at > 2 and re.match(rb"\\[nrt](?![a-z])", value[at:]):
        return False
    return bool(
        re.search(rb"""(\A[A-Za-z]|[ "'=(\[][A-Z]):\\[^\W_]\Z""", value[: at + 2]) and value[at + 1 :]
    )


def _quoted(line, start, separator):
    """The value that a quote at `start` opens, and where it ends; or None."""
    quote, at, escaped_quotes = line[start : start + 1], start + 1, []
    escapes = quote == b'"'

    def up_to_the_first_escaped_quote():
        if escaped_quotes and separator.match(line, escaped_quotes[0] + 1):
            return line[start + 1 : escaped_quotes[0]], escaped_quotes[0] + 1
        return None

    while quote in (b'"', b"'") and at < len(line):
        if escapes and line[at : at + 1] == b"\\":
            escape = not _starts_windows_path(line[start + 1 :], at - start - 1) and _ESCAPE.match(line, at)
            escapes = bool(escape)
            escaped_quotes += [at + 1] if escape and escape[0] == b'\\"' else []
            at = escape.end() if escape else at + 1
        elif line[at : at + 1] == quote and separator.match(line, at + 1):
            inside = line[start + 1 : at]
            return _ESCAPE.sub(_unescape, inside) if escapes else inside, at + 1
        elif line[at : at + 1] == quote and up_to_the_first_escaped_quote():
            break
        else:
            at += 1
    return up_to_the_first_escaped_quote()


def logfmt(line, between_pairs=rb"[\x00-\x20]", within_pair=rb"=", bare_keys=False):
    separator, pairs, at = re.compile(between_pairs + rb"|\Z"), [], 0
    while at < len(line):
        end = separator.search(line, at)
        middle = re.compile(within_pair).search(line, at, end.start())
        key = line[at : (middle or end).start()]
        if not middle:
            value, at = True, end.end()
        else:
            value, at = _quoted(line, middle.end(), separator) or (
                line[middle.end() : end.start()],
                end.end(),
            )
        if key and (middle or bare_keys):
            pairs.append((key, value))
    return gather(pairs)


def query(line):
    pairs = [token.partition(b"=") for token in line.removeprefix(b"?").split(b"&")]
    return gather(
        [unquote_to_bytes(part.replace(b"+", b" ")) for part in (k, v)]
        for k, equals, v in pairs
        if k and equals
    )


def _cef_value(value):
    escapes = list(re.finditer(rb"\\(.?)", value, re.DOTALL))
    if any(
        escape[1] not in (b"\\", b"=", b"|", b"n", b"r") or _starts_windows_path(value, escape.start())
        for escape in escapes
    ):
        return value.replace(rb"\=", b"=")
    meanings = {b"n": b"\n", b"r": b"\r", b"|": rb"\|"}
    return re.sub(rb"\\(.)", lambda escape: meanings.get(escape[1], escape[1]), value)


def cef_extension(line):
    tokens = re.split(rb" (?=[\w.\[\]-]+(?:=| +=[^ =]))", line.rstrip(b" \t\r\n"))
    pairs = [re.fullmatch(rb"((?:\\.|[^=\\])+)=(.*)", token, re.DOTALL) for token in tokens]
    return gather(
        (pair[1].rstrip(b" "), _cef_value(pair[2])) for pair in pairs if pair and pair[1].strip(b" ")
    )


def logstash(line, lenient):
    """As a grammar: a key, =, and a quoted, bracketed or bare value, up to a space or a line's end."""
    spaces = b" *" * lenient
    enclosed = [rb"\%c((?:\\.|[^\%c])*)\%c" % (o, c, c) for o, c in (b'""', b"''", b"()", b"[]", b"<>")]
    value = b"|".join([*enclosed, rb"((?:\\.|[^ ])*)"])
    pair = re.compile(rb"((?:\\.|[^= ])+)%s=%s(?:%s)(?: |$)" % (spaces, spaces, value), re.MULTILINE)
    return gather((key, b"".join(values)) for key, *values in pair.findall(line) if any(values))
