"""`mask` on generated combinations of name, syntax and nested encodings, and on the text around a secret."""

import html
import itertools
import json
import random
import re
from urllib.parse import quote, quote_plus

import pytest

from logferry import Batch
from logferry_plugins.transforms.mask import Mask
from support.language import FakeContext

KEYS = ("password", "api_key", "authorization", "pin", "пароль")
NAMES = ["password", "PGPASSWORD", "db.password", "X-Api-Key", "apiKey", "Authorization", "пароль"]
WORDS = ["QZ1", "QZ+/QZ==", "QZéQZ", "QZ%41QZ"]
PHRASES = [*WORDS, "QZ QZ", 'QZ", QZ', "QZ', QZ", "QZ\\", "QZ&a=QZ", "QZ}]<QZ", "QZ\nQZ"]


def pair(name, value):
    return {"name": name, "value": value}


# Each syntax gives a text for a name and a value. It has the values that it can hold.
SYNTAXES = {
    "logfmt": (lambda n, v: f"a=1 {n}={v} b=2", WORDS),
    "quoted": (lambda n, v: f"a=1 {n}={json.dumps(v)} b=2", PHRASES),
    "header": (lambda n, v: f"a: 1\r\n{n}: {v}\r\nb: 2", [*WORDS, "QZ QZ"]),
    "query": (lambda n, v: f"GET /?a=1&{quote(n)}={quote(v, safe='*')}&b=2 HTTP/1.1", PHRASES),
    "form": (lambda n, v: f"user[{n}]={quote_plus(v, safe='*')}&b=2", PHRASES),
    "json": (lambda n, v: json.dumps({"a": 1, n: v, "b": "2"}), PHRASES),
    "repr": (lambda n, v: repr({"a": 1, n: v, "b": "2"}), PHRASES),
    "bytes": (lambda n, v: repr({n.encode(): v.encode(), b"b": b"2"}), PHRASES),
    "colour": (lambda n, v: f"\x1b[36m{n}\x1b[0m=\x1b[1;32m{v}\x1b[0m b=2", WORDS),
    "element": (lambda n, v: f"<a><x:{n} t='1'>{html.escape(v)}</x:{n}><b>2</b></a>", PHRASES),
    "attribute": (lambda n, v: f'<a {n}="{html.escape(v)}" b="2"/>', PHRASES),
    "property": (lambda n, v: f'<a key="{n}" value="{html.escape(v)}"/><a key="b" value="2"/>', PHRASES),
    "elements": (lambda n, v: f"<p><name>{n}</name><value>{html.escape(v)}</value></p>", PHRASES),
    "flag": (lambda n, v: f"tool --{n} {v} --b 2", WORDS),
    "flag=": (lambda n, v: f"tool --{n}={v} --b 2", WORDS),
    "argv": (lambda n, v: json.dumps(["tool", f"--{n}", v, "b"]), PHRASES),
    "tuples": (lambda n, v: repr([("a", "1"), (n, v), ("b", "2")]), PHRASES),
    "pairs": (lambda n, v: json.dumps([pair("a", "1"), pair(n, v), pair("b", "2")]), PHRASES),
    "value first": (lambda n, v: json.dumps([{"value": v, "key": n}, {"value": "2", "key": "b"}]), PHRASES),
}


def escape_each(pattern, form):
    return lambda text: re.sub(pattern, lambda found: form % ord(found[0]), text)


ENCODINGS = {
    "json": lambda text: json.dumps({"in": text, "z": "9"}),
    "go": lambda text: escape_each("[<>&=']", "\\u%04x")(json.dumps({"in": text}, ensure_ascii=False)),
    "nginx": lambda text: '200 "' + escape_each(r'["\\\0-\x1f]', "\\x%02X")(text) + '" 9',
    "percent": lambda text: f"/to?in={quote(text, safe='*')}&z=9",
    "plus": lambda text: f"in={quote_plus(text, safe='*')}&z=9",
    "html": lambda text: f"<p>{html.escape(text)}</p>",
    "repr": lambda text: repr({"in": text, "z": "9"}),
}


def mask(events, **options):
    transform = Mask(keys=KEYS, **options)
    transform.open(FakeContext())
    return transform.apply(Batch(events))


def encode(text, layers):
    for layer in layers:
        text = ENCODINGS[layer](text)
    return text


def combinations(syntax, depth):
    write, values = SYNTAXES[syntax]
    choose = random.Random(depth).choice
    for layers, value in itertools.product(itertools.product(ENCODINGS, repeat=depth), values):
        name = choose(NAMES)
        yield layers, value, encode(write(name, value), layers), encode(write(name, "***"), layers)


@pytest.mark.parametrize("depth", [0, 1, 2, 3])
@pytest.mark.parametrize("syntax", SYNTAXES)
def test_generated_spellings(syntax, depth):
    cases = list(combinations(syntax, depth))
    results = mask({"m": text} for _, _, text, _ in cases).values("m")
    for (layers, value, text, expected), masked in zip(cases, results, strict=True):
        assert "QZ" not in masked, text
        if layers[-1:] in (("json",), ("go",)):
            json.loads(masked)
        if value == "QZ1":
            assert masked == expected


@pytest.mark.parametrize(
    "text",
    [
        "password_length=8 password-policy: strict bypass=1 spin=2",
        '{"msg":"Enter password: ","n":1}',
        '{"msg":"bad password","user":"bo"}',
        '{"msg":"password=","user":"bo"}',
        '{"value":{"name":"password"},"n":1}',
        '{"a":"name=password","b":"value=1"}',
        '{"password":null,"fields":["password","email","age"]}',
        '[{"name":"password"},{"name":"a","value":"1"}]',
        "usage: login <password> now",
        '{"usage":"login <password>","end":"</password>"}',
        "psql --no-password db; tool --password --verbose",
        "the user's password isn't set, 50% done",
    ],
)
def test_text_without_a_secret_is_unchanged(text):
    assert mask([{"m": text}]).values("m") == [text]


@pytest.mark.parametrize(
    "template",
    [
        "authorization=«AWS4-HMAC-SHA256 Credential=a/b, SignedHeaders=h;x, Signature=1f» n=1",
        'authorization=«Digest username="b o", response="1f"» n=1',
        "authorization=«hunter2» n=1",
        "authorization=«GenieKey YQ==» n=1",
        "curl -H 'Authorization: «Custom x»' http://a/",
        "map[Authorization:«[Bearer x]» Accept:[a]]",
        "User(password=«SecretStr('a b')», n=1)",
        "Server=a;Password=«x;y»;Database=b",
        "DBPIN=«1» 50%api_key=«x»",
        "#033[1mpassword#033[0m=«x» \\033[1mpassword\\033[0m=«y»",
        "PASSWORD '«it''s mine»';",
        '1,"{""password"":""«a"""" b»"",""n"":1}",2',
        '<entry key="password">«x»</entry><entry key="a">1</entry>',
        "<password>«<![CDATA[a</b>]]>»</password><a/>",
        "<password>«cut short»",
        "- name: DB_PASSWORD\n  value: «x»\n- name: A\n  value: 1",
        "{Name:password Value:«x» Other:1}",
        '["Host","a","Authorization","«x»","Accept","b"]',
        '{"m":"password=\'«never closed»","n":1}',
        '{"m":"password=«[never closed»","n":1}',
        '{"m":"password=«a\\\\nb»\\nnext","n":1}',
        '{"password":"«a%5C»","n":1}',
        'msg="login password="«x»" ok"',
        '{\n  "password":\n    "«x»"\n}',
    ],
)
def test_only_the_secret_is_masked(template):
    assert mask([{"m": re.sub("[«»]", "", template)}]).values("m") == [re.sub("«.*?»", "***", template)]


@pytest.mark.parametrize("layers", [(), ("json",), ("nginx",), ("percent", "json")])
@pytest.mark.parametrize("value", [12, True, [1, "]"], {"a": {"b": '"}'}}])
def test_a_value_that_is_no_string_becomes_one(value, layers):
    text, expected = (encode(json.dumps([{"password": v}, pair("pin", v)]), layers) for v in (value, "***"))
    assert mask([{"m": text}]).values("m") == [expected]


def test_a_number_in_raw_json_that_a_pattern_or_a_field_matches_becomes_a_string():
    event = {"pin": 1234, "m": '{"a":[-1234.5,7777],"b":"x,7777,"}'}
    assert mask([event], patterns=("7777",)).values("m") == ['{"a":["***","***"],"b":"x,***,"}']


def test_parsed_fields():
    def event(secret):
        return {
            "user[password]": secret,
            "user%5Bapi_key%5D": secret,
            "\x1b[36mpassword\x1b[0m": secret,
            "password_length": 7,
            "headers": [pair("Accept", "a"), pair("Authorization", secret), {"value": secret, "key": "pin"}],
            "lists": [["password", secret], ["tool", "--password", secret, "b"], ["user", "password", "age"]],
            **pair("Authorization", secret),
        }

    events = [event(secret) for secret in ("x", 7, "{y")] + [pair("Accept", "a")]
    assert list(mask(events)) == [event("***")] * 3 + [pair("Accept", "a")]


def test_a_paired_value_is_masked_elsewhere_even_if_encoded():
    event = {"env": [pair("DB_PASSWORD", "p@ss word")], "m": "db://bo:p%40ss%20word@host"}
    assert mask([event]).values("m") == ["db://bo:***@host"]


def test_a_time_in_timestamp_is_not_masked():
    event = {"timestamp": "2026-03-04T10:11:12Z", "pin": "2026", "m": "2026-03-04"}
    assert list(mask([event], patterns=("03",))) == [{**event, "pin": "***", "m": "***-***-04"}]
