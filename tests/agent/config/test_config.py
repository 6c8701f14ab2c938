import codecs
from pathlib import Path

import pytest

from logferry import Duration, Size
from logferry.config import load_state_dir

GOOD = """
[sources.app]
type = "file"
paths = ["*.log"]

[sinks.out]
type = "http"
inputs = ["app"]
url = "http://127.0.0.1:1/"
"""


def mistakes(rig, text):
    rig.config.write_text(text)
    return rig.mistakes()


def test_all_mistakes_come_together_with_place_and_fix(rig):
    rig.config.write_text(
        r"""statedir = "state"
[sources.app]
type = "file"
paths = "*.log"
multiline = { start = "\bERROR" }
[sources.spare]
type = "stdin"
[transforms.parse]
type = "kv"
inputs = ["app"]
keep_sourse = false
[transforms.a]
type = "jsno"
inputs = ["b"]
[transforms.b]
type = "json"
inputs = ["a"]
[sinks.out]
type = "http"
inputs = ["prase"]
url = "${NO_SUCH_VARIABLE}"
timeout = 30
"""
    )
    result = rig.command("check", "CONFIG")
    assert result.returncode == 2
    assert result.stderr.replace(f"{rig.config}:", "").splitlines() == [
        '1: statedir: unknown option; did you mean "state_dir"?',
        "4: sources.app.paths: expected list of text, found text; put it in square brackets",
        r"5: sources.app.multiline.start: \b between double quotes is a backspace, not a word boundary; "
        r"use single quotes ('\b'), or write \\b",
        '6: sources.spare: nothing reads "spare"; add it to the inputs of a transform or a sink '
        '(a sink of type "null" drops events)',
        '11: transforms.parse.keep_sourse: unknown option; did you mean "keep_source"?',
        '13: transforms.a.type: no transform "jsno"; did you mean "json"?',
        "17: transforms.b.inputs: events would go round in a cycle, a -> b -> a; remove one of these inputs",
        '20: sinks.out.inputs: no input "prase"; did you mean "parse"?',
        "21: sinks.out.url: the variable NO_SUCH_VARIABLE is not set; set it, or write $${ for a literal ${",
        '22: sinks.out.timeout: a duration needs its unit, like "30s" or "30ms"',
    ]
    assert rig.command("run", "CONFIG").stderr == result.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('type = "file"', "", 'sources.app: it needs type = "NAME"; choose from file'),
        ('type = "file"', 'type = "loki"', "it is a sink, so put it under [sinks.NAME]"),
        ('paths = ["*.log"]', "", 'the option "paths" is missing; add it, as list of text'),
        ('paths = ["*.log"]', "paths = [1]", "found a list holding an integer"),
        ('paths = ["*.log"]', 'paths = ["a"]\nformat = "CRI"', 'did you mean "cri"?'),
        ('paths = ["*.log"]', 'paths = ["a"]\nencoding = "hex"', 'no text codec "hex"'),
        ('paths = ["*.log"]', 'paths = ["a"]\nmax_line_size = "1TB"', "it must be at most 64MiB"),
        ('paths = ["*.log"]', 'paths = ["a"]\nmax_line_size = "big"', 'like "64MiB"'),
        ('paths = ["*.log"]', "paths = [\"a\"]\nmultiline = '^x'", "write { start = ... }"),
        (
            'paths = ["*.log"]',
            'paths = ["a"]\nmultiline = { start = "a", max_lines = "5" }',
            "without quotes",
        ),
        ('paths = ["*.log"]', 'paths = ["${A:b}"]', "a variable is written ${NAME}"),
        ('paths = ["*.log"]', r'paths = ["\d"]', "single quotes"),
        ('paths = ["*.log"]', "paths = [\u201ca\u201d]", "curly quotes"),
        ('type = "file"', 'type = "file', "never closed"),
        ('type = "file"', "type = file", "text goes in quotes"),
        ('inputs = ["app"]', "", "it reads nothing"),
        ('inputs = ["app"]', 'inputs = "app"', "square brackets"),
        ('inputs = ["app"]', 'inputs = ["app", "app"]', "listed twice"),
        ('inputs = ["app"]', 'inputs = ["app.errors"]', 'no input "app.errors"'),
        ("[sinks.out]", "[sinks.my-out]", "a name is a letter"),
        ("[sinks.out]", "[sinks.app]", "sources.app has this name too"),
        ("[sinks.out]", "[[sinks]]", "[sinks.NAME]"),
        ("http://127.0.0.1:1/", "logs.example", "this is not an HTTP URL"),
        ("http://127.0.0.1:1/", "http://127.0.0.1:99999", "this is not an HTTP URL"),
    ],
)
def test_a_mistake_is_named(rig, old, new, message):
    assert message in "\n".join(mistakes(rig, GOOD.replace(old, new)))


@pytest.mark.parametrize(
    ("value", "ending"),
    [
        ('"2"', "found text; write it without quotes"),
        ('"auto"', "expected integer, found text"),
        ("1.5", "found a number; write it with digits alone"),
    ],
)
def test_advice_on_an_integer_fits_the_value(rig, value, ending):
    (found,) = mistakes(rig, f"max_cores = {value}{GOOD}")
    assert found.endswith(ending)


def test_a_setting_at_the_end_is_sent_to_the_top(rig):
    (found,) = mistakes(rig, GOOD + "max_cores = 1")
    assert "sinks.out.max_cores: unknown option; it belongs at the top of the config" in found


def test_a_parser_whose_main_output_is_unread_is_refused(rig):
    rig.configure({}, {"type": "kv"}, sink={"inputs": ["t1.unmatched"]})
    assert 'nothing reads "t1"' in rig.mistakes()[0]


def test_a_bom_and_crlf_change_nothing(rig):
    text = GOOD + 'description = """\none\ntwo"""\n'
    rig.config.write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    assert rig.load().graph.nodes["out"].component.description == "one\ntwo"


def test_a_file_that_cannot_be_read_is_named(rig):
    assert rig.mistakes() == ["No such file or directory"]
    rig.config.write_text(GOOD, encoding="utf-16")
    assert rig.mistakes() == ["1: this is not UTF-8; save the file as UTF-8"]


def test_variables_are_replaced_after_parsing(rig, monkeypatch):
    monkeypatch.setenv("ODD", '"\n${ODD}')
    monkeypatch.setenv("LINES", "7")
    rig.configure(
        {"description": "$${ODD} $ODD ${ODD}", "multiline": {"start": "a", "max_lines": "${LINES}"}}
    )
    source = rig.load().graph.nodes["app"].component
    assert (source.description, source.multiline.max_lines) == ('${ODD} $ODD "\n${ODD}', 7)


def test_no_mistake_shows_a_secret(rig):
    found = mistakes(rig, GOOD.replace("http://", "ftp://me:hunter2@") + 'headers = { A = "hunter2\\nx" }')
    found += mistakes(rig, GOOD + 'token = ["hunter2"]')
    assert len(found) == 3
    assert "hunter2" not in "".join(found)


def test_check_touches_no_state(rig):
    rig.configure(sink={"type": "file", "path": "out/events.ndjson"})
    before = set(rig.folder.rglob("*"))
    assert rig.command("check", "CONFIG").returncode == 0
    assert set(rig.folder.rglob("*")) == before


def test_each_config_has_its_own_state_by_default(rig, monkeypatch):
    other = rig.logs / rig.config.name
    for path in (rig.config, other):
        path.write_text(GOOD)
    assert load_state_dir(rig.config).parent == rig.folder / "xdg/logferry"
    assert load_state_dir(rig.config) != load_state_dir(other)
    monkeypatch.chdir(rig.logs)
    assert load_state_dir(Path("../logferry.toml")) == load_state_dir(rig.config)
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/a:/var/lib/b")
    assert load_state_dir(rig.config) == Path("/var/lib/a")


def test_durations_and_sizes():
    assert [Duration(text) for text in ("250ms", "1.5s", "1h 30m", "2d")] == [0.25, 1.5, 5400, 172800]
    assert [Size(text) for text in ("64MiB", "1.5 kb", "2GB")] == [64 << 20, 1500, 2 * 10**9]
    assert [str(value) for value in (Duration(90), Duration(0.25), Size(1 << 30))] == ["90s", "250ms", "1GiB"]


@pytest.mark.parametrize("path", ["logs/out.log", "logs/../logs/app.log.1"])
def test_a_file_sink_that_its_source_would_read_is_refused(rig, path):
    rig.configure(sink={"type": "file", "path": path})
    assert "sinks.out.path: sources.app reads this file too" in rig.mistakes()[0]
    rig.configure({"exclude": [Path(path).name]}, sink={"type": "file", "path": path})
    assert rig.mistakes() == []


def test_two_stdin_sources_are_refused(rig):
    text = (
        GOOD.replace('["app"]', '["app", "a", "b"]')
        + '[sources.a]\ntype = "stdin"\n[sources.b]\ntype = "stdin"'
    )
    assert "sources.a has standard input already" in mistakes(rig, text)[0]
