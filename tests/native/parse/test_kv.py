import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logferry import kernels
from logferry.kernels import Separator
from support import oracles
from support.strategies import batch_of, made_of

PAIRS = (b"a=", b" a=", b" b=", b"=", b" ", b"a", b'"', b'" ', b'="', b"'", b"='", b"\\")
PAIRS += (b" c=1", b' d="x y"', b" sixteen_letters_=", b" seventeen_letters=")
ESCAPES = (
    b"\\n",
    b'\\"',
    b"\\\\",
    b"\\x41",
    b"\\101",
    b"\\u00e9",
    b"\\ud83d",
    b"\\ude00",
    b"\\U0001f600",
    b"\t",
    b"C:",
    b" C:\\n",
    b'="c:\\t',
)


def lines_of(*tokens):
    return st.lists(made_of(*tokens), min_size=1, max_size=6)


def split(lines, format, fields, values=None, tokenizer=None, **options):
    """The pairs of each line, by way of both the flat and the nested path."""
    lines = [line for line in lines for _ in range(3)]  # Repeated keys take the fast path.
    results = []
    for target in (None, "pairs"):
        tokens = kernels.Tokenizer(format, fields, values or Separator(chars="="), **tokenizer or {})
        parsed, _ = kernels.KvParser(tokens, target=target, keep_source=False, **options).parse(
            batch_of(lines)
        )
        found = [{} for _ in lines]
        for position, line in zip(parsed.positions(), parsed.to_ndjson().split(b"\n"), strict=False):
            event = json.loads(line)
            found[position] = (
                event[target]
                if target
                else {k: v for k, v in event.items() if (k, v) != ("n", position) or v is True}
            )
        results.append(found)
    assert results[0] == results[1]
    assert results[0][::3] == results[0][1::3] == results[0][2::3]
    return results[0][::3]


@given(lines_of(*PAIRS, *ESCAPES), st.booleans())
def test_logfmt(lines, bare_keys):
    found = split(lines, "logfmt", Separator(), tokenizer={"bare_keys": bare_keys})
    assert found == [oracles.logfmt(line, bare_keys=bare_keys) for line in lines]


@pytest.mark.parametrize(
    ("fields", "values", "as_regexes"),
    [
        ({"chars": ",;"}, {"chars": ":"}, (rb"[,;]", rb":")),
        ({"chars": ","}, {"chars": "="}, (rb",", rb"=")),
        ({"chars": ",; "}, {"chars": ":=>"}, (rb"[,; ]", rb"[:=>]")),
        ({"chars": r"\sé"}, {"chars": "€"}, (r"[\t-\r ]|é".encode(), "€".encode())),
        ({"strings": [", ", ";"]}, {"strings": ["=>", "€"]}, (rb", |;", "=>|€".encode())),
        ({"pattern": "[,;] *"}, {"pattern": "=>?"}, (rb"[,;] *", rb"=>?")),
    ],
)
@given(lines_of(*PAIRS, b",", b", ", b";", b":", b"=>", b':"', b'",'))
def test_each_kind_of_separator(fields, values, as_regexes, lines):
    found = split(lines, "logfmt", Separator(**fields), Separator(**values))
    assert found == [oracles.logfmt(line, *as_regexes) for line in lines]


@given(lines_of(b"&", b"=", b"&a=", b"?", b"+", b"%", b"%2", b"%26", b"%C3%a9", b'"'))
def test_query(lines):
    assert split(lines, "query", Separator(chars="&")) == list(map(oracles.query, lines))


@given(lines_of(*PAIRS, b"\\=", b"\\n", b"\\\\", b" c.d[0]=", b"|", b"C:", b" c =", b"\\\\a"))
def test_cef(lines):
    assert split(lines, "cef", Separator(cef=True)) == list(map(oracles.cef_extension, lines))


@given(
    lines_of(*PAIRS, b"=(", b")", b") ", b"=[", b"] ", b"=<", b">", b"\n", b'\\"', b"\\ ", b"\\="),
    st.booleans(),
)
def test_logstash(lines, lenient):
    lines = [line for line in lines if rb"\\ " not in line]  # see the next test
    found = split(
        lines,
        "logstash",
        Separator(chars=" "),
        tokenizer={"lenient": lenient, "brackets": True},
        allow_empty_values=False,
    )
    assert found == [oracles.logstash(line, lenient) for line in lines]


def test_an_escaped_backslash_does_not_escape_what_follows():
    """Logstash's regex backtracks into the pair, and takes all before the = for the key."""
    assert split([rb"a\\ b=1"], "logstash", Separator(chars=" ")) == [{"b": "1"}]


@given(
    st.lists(st.tuples(st.sampled_from(["a", "b", "c"]), st.text("aB1*é€ßǆİ-", max_size=6)), max_size=8),
    st.sampled_from([None, "lowercase", "uppercase", "capitalize"]),
    st.booleans(),
)
def test_values_are_trimmed_thinned_cased_and_made_distinct(pairs, case, duplicates):
    def edit(value):
        value = value.strip("*é").replace("€", "").replace("1", "")
        return {None: str, "lowercase": str.lower, "uppercase": str.upper, "capitalize": str.capitalize}[
            case
        ](value)

    edited = [(key.encode(), edit(value).encode()) for key, value in pairs]
    editor = kernels.Editor(kernels.CharSet("*é"), kernels.CharSet("€0-9"), case)
    line = " ".join(f"{key}={value}" for key, value in pairs)
    found = split([line], "logfmt", Separator(), value_editor=editor, allow_duplicate_values=duplicates)
    assert found == [oracles.gather(edited if duplicates else dict.fromkeys(edited))]


@pytest.mark.parametrize("format", ["logfmt", "logstash", "query", "cef"])
@given(lines_of(*PAIRS, *ESCAPES, b"CEF:0|", b"|", b"||||", b"=(", b")", b"%4", b"*"))
def test_every_option_at_once_takes_any_bytes(format, lines):
    tokenizer = kernels.Tokenizer(
        format, Separator(pattern=" +"), Separator(chars="=é"), lenient=True, brackets=True, bare_keys=True
    )
    parser = kernels.KvParser(
        tokenizer,
        key_editor=kernels.Editor(kernels.CharSet("^a-z"), None, "capitalize"),
        value_editor=kernels.Editor(None, kernels.CharSet("*€")),
        exclude_keys=["B", "%{n}x"],
        prefix="%{n}.%{none}",
        default_keys={"d": [1]},
        allow_duplicate_values=False,
        recursive=True,
        timeout=30,
        tag_on_failure=["failed"],
    )
    outputs = parser.parse(batch_of(lines))
    assert sorted(
        json.loads(line)["n"] for batch in outputs for line in batch.to_ndjson().split(b"\n")[:-1]
    ) == list(range(len(lines)))


def test_memory_is_linear_when_every_line_brings_new_keys():
    def memory(count):
        parser = kernels.KvParser(kernels.Tokenizer("logfmt", Separator(), Separator(chars="=")))
        return parser.parse(batch_of(" ".join(f"key{n}_{k}=1" for k in range(8)) for n in range(count)))[
            0
        ].nbytes

    assert memory(8000) < 10 * memory(1000)
