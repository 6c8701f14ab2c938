"""`mask` on what particular languages and tools print. «» marks each secret."""

import json
import re

import pytest

from logferry import Batch
from logferry_plugins.transforms.mask import Mask
from support.language import FakeContext

TEMPLATES = [
    "password=«(ab)cd,QZ» n=1",
    "password=«[x]a)QZ» n=1",
    "password=«[x],QZ» n=1",
    "password=«ab</c>QZ» n=1",
    "<c>password=«ab»</c><d/>",
    "password_extracted_extracted=«x» n=1",
    "authorization=«Bearer  QZ» n=1",
    "authorization_extracted=«Custom\tQZ» n=1",
    '{"name":"user[password]","value":"«x»"}',
    'http.Header{"Authorization":"«x»"}',
    '["password"]=> string(7) "«hunter2»"',
    '["password":"User":private]=>\n  string(5) "«a" QZ»"\n',
    's:8:"password";s:7:"«hunter2»";s:1:"n";',
    "DB_PASSWORD='«hun'\\''ter2»' n=1",
    "DB_PASSWORD='«hun'\"'\"'ter2»' n=1",
    'a1="--password" a2="«hunter2»" a3="b"',
    "[--password, «hunter2», --v]",
    "Map(password -> «two words», a -> b)",
    'Content-Disposition: form-data; name="password"\r\n\r\n«hunter2»\r\n--b',
    "<key>password</key>\n<string>«hunter2»</string>",
    'user.setPassword("«hunter2»");',
    "db:\n  password: |\n    «a\n\n    b»\n  user: bo",
    "password:\n  «hunter2»\nuser: bo",
    "postgres://bob:«hun@ter2»@db/x redis://:«a/b»@h http://h:80/a@b",
    'secret "tls-cert" not found',
    'POST /api/token "Mozilla/5.0"',
    "Unexpected token '<'",
    "CREATE CREDENTIAL c SECRET '«x»';",
    "auth=«ok» from 10.0.0.1",
    "User[name=bob,password=«hunter2»,age=3]",
    "User(password=«x», name=bob)",
    "User(password=«a)b,QZ»)",
    "[password=«x»]",
    "password= user=bob n=1",
    "Server=h;Password=«hunter2»;User Id=bob",
]


def mask(event, keys=("password", "token", "secret", "authorization", "auth")):
    transform = Mask(keys=keys)
    transform.open(FakeContext())
    (masked,) = transform.apply(Batch([event]))
    return masked


@pytest.mark.parametrize("write", [str, lambda text: json.dumps({"in": text, "n": 1})], ids=["plain", "json"])
@pytest.mark.parametrize("template", TEMPLATES)
def test_only_the_secret_is_masked(template, write):
    text, expected = re.sub("[«»]", "", template), re.sub("(?s)«.*?»", "***", template)
    assert mask({"m": write(text)}) == {"m": write(expected)}


def test_a_go_slice_is_masked_whole():
    assert mask({"m": '{"Authorization":[]string{"Bearer x", "y"}, "A":1}'}) == {
        "m": '{"Authorization":"***", "A":1}'
    }


def test_a_url_is_left_alone_unless_a_key_matches_password():
    assert mask({"m": "db://a:b@c"}, keys=("token",)) == {"m": "db://a:b@c"}


@pytest.mark.parametrize(
    ("event", "changes"),
    [
        ({"timestamp": "password=x"}, {"timestamp": "password=***"}),
        ({"password_extracted": "x"}, {"password_extracted": "***"}),
        ({"name": "password", "values": ["x"]}, {"values": "***"}),
        ({"authorization": "Bearer hunter2", "m": "got hunter2"}, {"authorization": "***", "m": "got ***"}),
        ({"required": ["password", "email"], "email": "a@b", "msg": "email sent"}, {}),
        ({"pairs": [["password", "email"]], "msg": "email sent"}, {"pairs": [["password", "***"]]}),
    ],
)
def test_fields(event, changes):
    assert mask(event) == event | changes


def test_json_stays_valid_around_a_php_string_that_is_cut_short():
    masked = mask({"m": json.dumps({"in": 's:8:"password";s:7:', "n": 1})})
    assert json.loads(masked["m"])["n"] == 1
