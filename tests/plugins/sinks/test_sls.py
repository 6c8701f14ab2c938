import hashlib
import zlib
from urllib.parse import parse_qsl, urlsplit

import pytest
from aliyun.log import auth
from aliyun.log.credentials import StaticCredentialsProvider

from support.destinations import Sls, reply
from support.receiver import zstd
from support.rig import wait_until

PROJECT, LOGSTORE, HASH_KEY = (
    f"__tag__:__sls_etl_output_{name}__" for name in ("project", "logstore", "hash_key")
)


@pytest.fixture
def sls(receiver):
    return Sls(receiver)


def send(rig, sls, events, **options):
    rig.given = [events]
    rig.configure({"type": "given"}, sink={**sls.options, **options})
    return rig.run_once().ok


def puts(sls):
    return [seen for seen in sls.receiver.requests if seen.method == "POST"]


def test_a_log_group(rig, sls):
    event = {"message": "é", "n": 3, "timestamp": "2026-03-01T10:00:00.123Z", "__tag__:zone": "a"}
    assert send(rig, sls, [event | {PROJECT: "other", LOGSTORE: "audit"}])
    (seen,) = puts(sls)
    group = sls.group_of(seen.body)
    assert (seen.path, seen.headers["Host"].split(".")[0]) == ("/logstores/audit/shards/lb", "other")
    assert int(seen.headers["x-log-bodyrawsize"]) == len(zlib.decompress(seen.body))
    assert (group.Logs[0].Time, [(t.Key, t.Value) for t in group.LogTags]) == (1772359200, [("zone", "a")])
    assert sls.documents[0].items() >= {"message": "é", "n": "3"}.items()
    assert not any(name.startswith("__tag__") for name in sls.documents[0])


@pytest.mark.parametrize("options", [{}, {"region": "cn-hangzhou"}], ids=["v1", "v4"])
@pytest.mark.parametrize("token", [None, "temporary"])
def test_signatures_equal_the_sdks(rig, sls, monkeypatch, options, token):
    options = options | ({"security_token": token} if token else {})
    options["endpoint"] = f"{sls.receiver.url}?tenant=a%20b&flag"
    assert send(rig, sls, [{"message": "a", HASH_KEY: "ff"}], **options)
    assert [seen.method for seen in sls.receiver.requests] == ["GET", "POST"]
    credentials = StaticCredentialsProvider("key-id", "key-secret", token)
    for seen in sls.receiver.requests:
        url, date = urlsplit(seen.path), seen.headers["x-log-date"]
        given = ("Host", "Content-Type", "x-log-apiversion", "x-log-bodyrawsize", "x-log-compresstype")
        headers = {name: seen.headers[name] for name in given if name in seen.headers}
        arguments = seen.method, url.path, dict(parse_qsl(url.query, True)), headers, seen.body
        if "region" in options:
            headers["Authorization"] = auth.AuthV4(credentials, "cn-hangzhou")._do_sign_request(
                *arguments, date
            )
        else:
            monkeypatch.setattr(auth.AuthV1, "_getGMT", staticmethod(lambda date=date: date))
            auth.AuthV1(credentials).sign_request(*arguments)
        assert seen.headers["Authorization"] == headers["Authorization"]


def test_keys_go_to_their_ranges_in_large_requests_and_follow_a_split(rig, sls):
    keys = [hashlib.md5(str(number).encode()).hexdigest() for number in range(600)]
    rig.configure(
        {},
        {"type": "spl", "program": f'extend "{HASH_KEY}" = message'},
        sink={**sls.options, "shard_refresh": "0s"},
    )
    rig.write(keys)
    rig.start()
    wait_until(lambda: len(sls.messages) == 600)
    sls.shards[1:] = [("8".ljust(32, "0"), "readonly"), *((d.ljust(32, "0"), "readwrite") for d in "8c")]
    rig.write(keys)
    wait_until(lambda: len(puts(sls)) == 5)
    assert [
        (seen.path.partition("key=")[2][0], [d["message"] for d in sls.parse(seen.body)])
        for seen in puts(sls)
    ] == [
        (begin, [key for key in keys if begin <= key < end]) for begin, end in ["08", "8g", "08", "8c", "cg"]
    ]


def test_zstd(rig, sls, receiver):
    receiver.answer = lambda body: 200
    assert send(rig, sls, [{"message": "a"}], compression="zstd")
    (seen,) = puts(sls)
    assert seen.headers["x-log-compresstype"] == "zstd"
    assert int(seen.headers["x-log-bodyrawsize"]) == len(zstd.decompress(seen.body))


def test_a_quota_is_waited_for(rig, sls, receiver):
    quota = reply(403, {"errorCode": "ShardWriteQuotaExceed"})
    receiver.answer = lambda body: quota if len(receiver.requests) < 3 else sls.answer(body)
    assert send(rig, sls, [{"message": "a"}])
    assert (sls.messages, rig.dead_letters()) == (["a"], [])


@pytest.mark.parametrize(
    "route", [{PROJECT: "a.example/"}, {LOGSTORE: "../x"}, {LOGSTORE: ""}, {HASH_KEY: "xyz"}], ids=str
)
def test_a_bad_route_is_a_dead_letter(rig, sls, route):
    assert send(rig, sls, [{"message": "a"}, {"message": "b", **route}])
    assert (sls.messages, len(rig.dead_letters())) == (["a"], 1)


def test_a_request_holds_at_most_4096_logs(rig, sls):
    assert send(rig, sls, [{"message": "a"}] * 10_000)
    assert max(len(sls.parse(seen.body)) for seen in puts(sls)) <= 4096
    assert len(sls.messages) == 10_000


def test_time_topic_and_source_go_where_sls_wants_them(rig, sls):
    own = {"__time__": 1772359200, "__time_ns_part__": "5", "__topic__": "web", "__source__": "192.0.2.1"}
    events = [own, own | {"__topic__": "db"}, {"__time__": "soon", "timestamp": "2026-03-02T10:00:00Z"}]
    assert send(rig, sls, [event | {"message": "m"} for event in events])
    groups = [sls.group_of(seen.body) for seen in puts(sls)]
    assert [(each.Topic, each.Source, each.Logs[0].Time, each.Logs[0].Time_ns) for each in groups] == [
        ("web", "192.0.2.1", 1772359200, 5),
        ("db", "192.0.2.1", 1772359200, 5),
        ("", "", 1772445600, 0),
    ]
    assert sls.documents[0] == {"message": "m"} and sls.documents[2]["time_extracted"] == "soon"
