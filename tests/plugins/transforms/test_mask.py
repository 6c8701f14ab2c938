import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logferry import Batch, kernels
from logferry_plugins.transforms.mask import Mask
from support.language import FakeContext
from support.paths import ROOT
from support.strategies import frame_all, made_of

MANUAL = (ROOT / "docs/masking.md").read_text()
CARD = r"\b\d{4}(?:[ -]?\d{4}){3}\b"


def mask(events, witness=None, **options):
    transform = Mask(**options or {"keys": ("password", "api_key", "authorization"), "patterns": (CARD,)})
    transform.open(witness or FakeContext())
    return transform.apply(events if isinstance(events, Batch) else Batch(events))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *re.findall(r"^\| `(.*)` \| `(.*)` \|$", MANUAL, re.MULTILINE),
        ("password=a&b,c;d next=1", "password=*** next=1"),
        ("password='it's mine' n=1", "password='***' n=1"),
        ('password="never closed n=1', 'password="***'),
        ("{'password': 'x', 'n': 1}", "{'password': '***', 'n': 1}"),
        ('{"password": 1234, "n": 1}', '{"password": "***", "n": 1}'),
        ('{"msg":"in\\npassword=abc","n":1}', '{"msg":"in\\npassword=***","n":1}'),
        ("DB_PASSWORD = x dbPassword=>y X-Api-Key:z", "DB_PASSWORD = *** dbPassword=>*** X-Api-Key:***"),
        ("password_hint=pet the password was wrong", "password_hint=pet the password was wrong"),
        ("paid with 4111 1111 1111 1111.", "paid with ***."),
    ],
)
def test_raw_text(text, expected):
    assert mask([{"message": text}]).values("message") == [expected]


def test_fields_nested_values_numbers_and_names():
    event = {
        "Password": {"old": "hunter2"},
        "user": {"apiKey": 7, "cards": [4111111111111111, "none"], "ok": True},
        "4111111111111111": 1.5,
        "api_key": None,
        "raw": b"password=\xff",
    }
    assert list(mask([event])) == [
        {
            "Password": "***",
            "user": {"apiKey": "***", "cards": ["***", "none"], "ok": True},
            "***": 1.5,
            "api_key": None,
            "raw": b"password=***",
        }
    ]


def test_a_value_that_was_parsed_out_is_hidden_in_the_line_that_it_came_from(rig):
    program = {"type": "spl", "program": "parse-csv message as user, password, pin"}
    events = rig.transform(
        [{"message": "bo1234,two words,123"}], program, {"type": "mask", "keys": ["password", "p*n"]}
    )
    assert events == [{"message": "bo1234,***,***", "user": "bo1234", "password": "***", "pin": "***"}]


@pytest.mark.parametrize("layers", [1, 2, 3])
@given(
    st.lists(st.sampled_from(["§", " ", '"', "'", "\\", ",", "}", "]", "\n", "&", "="]), max_size=12).map(
        "".join
    ),
    st.booleans(),
)
def test_no_part_of_a_secret_survives_in_json_within_json(layers, secret, nested):
    text = {"password": [{"a": secret}] if nested else secret, "after": "kept"}
    for _ in range(layers):
        text = json.dumps({"in": text}, ensure_ascii=False)
    (masked,) = mask([{"message": text}]).values("message")
    assert "§" not in masked
    assert "kept" in masked


@given(made_of(b"password", b"=", b": ", b'"', b"\\", b"{", b"[", b"]", b"'", b"&", b"Bearer ", b"1111"))
def test_any_bytes_are_masked_to_json(data):
    for batch in frame_all(kernels.Framer(1000), [data]):
        assert len(json.loads(mask(batch).to_json_array())) == len(batch)


def test_a_bad_byte_does_not_cut_a_match_short():
    assert mask([{"m": b"token abc\xffdef end"}], patterns=(r"token \K\S+",)).values("m") == [
        b"token *** end"
    ]


def test_an_event_on_which_a_pattern_gives_up_is_not_passed_on():
    witness, events = FakeContext(), [{"m": "a" * 50 + "!b"}, {"m": "aab"}]
    assert list(mask(events, witness, patterns=("(a+)+b",))) == [{"m": "***"}]
    assert [event for _, event in witness.letters] == events[:1]


def test_a_secret_deep_in_a_nested_value_is_masked_with_its_echoes():
    def nested(password, echo):
        inner = json.dumps({"a:": [], "password": password, "b": [{}, echo, None, 1.5]})
        return json.loads('[{"in":' * 100 + inner + "}]" * 100)

    event = {"deep": nested({"old": ["hunter2"]}, "was hunter2"), "m": "old hunter2"}
    assert list(mask([event])) == [{"deep": nested("***", "was ***"), "m": "old ***"}]


def test_many_secrets_in_a_long_line():
    secrets = ["a" * 6] * 1000 + [f"secret-{number}" for number in range(2000)]
    batch = Batch([{"password": secrets, "message": "a" * 1_000_000 + " and secret-1999."}])
    masked = mask(batch)
    assert list(masked) == [{"password": "***", "message": "*** and ***."}]
    assert masked.nbytes < 2 * batch.nbytes


@given(
    st.lists(st.text("ab ", min_size=2, max_size=8), max_size=6),
    st.lists(st.text("ab -"), max_size=4),
    st.data(),
)
def test_every_echo_is_masked(secrets, fillers, data):
    text = "".join(data.draw(st.permutations(secrets + fillers)))
    hidden = set()
    for secret in (secret for secret in secrets if len(secret) >= 3):
        pattern = f"(?={secret})" if len(secret) >= 6 else f"(?<![ab])(?={secret}(?![ab]))"
        for found in re.finditer(pattern, text):
            hidden.update(range(found.start(), found.start() + len(secret)))
    expected = re.sub(r"\*+", "***", "".join("*" if at in hidden else c for at, c in enumerate(text)))
    events = [{"password": ["a b", "bbbbbb"], "m": "a b"}, {"password": secrets, "m": text}]
    assert mask(events).values("m") == ["***", expected]
