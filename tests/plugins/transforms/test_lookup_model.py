"""The lookup against its model, wherever batch boundaries and restarts fall."""

import ipaddress
import random

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from logferry import MAIN, Batch, Duration, Plan, Schema
from logferry.config.planning import LazyCompiler
from logferry_plugins.transforms.lookup.transform import Lookup
from support.language import FakeContext
from support.lookup_model import Model
from support.strategies import chunked, cuts

PORTS = ["begin", "clear", "update", "delete", "end"]


class Host(FakeContext):
    """Runs a lookup with every port read, and keeps what it saves."""

    previewing = False

    def __init__(self, **options):
        super().__init__()
        self.options, self.saved, self.outputs = (
            {"key_fields": ("k",), "lookup_value_field": "v", **options},
            {},
            {},
        )
        self.restart()

    def restart(self):
        self.lookup = Lookup(**self.options)
        inputs = {port: {"feed": Schema()} for port in [*PORTS, MAIN]}
        self.lookup.plan(Plan(inputs, Lookup.side_ports, {}, LazyCompiler({}), None))
        self.lookup.open(self)

    def load(self):
        return {key: msgspec.msgpack.decode(value) for key, value in self.saved.items()}

    def save(self, key, value):
        self.saved[key] = msgspec.msgpack.encode(value)
        if value is None:
            del self.saved[key]

    def pause_inputs(self, paused):
        pass

    def give(self, events):
        batch, ports = Batch(events), [event["port"] for event in events]
        inputs = {
            port.replace("in", MAIN) if port == "in" else port: batch.take(
                i for i, p in enumerate(ports) if p == port
            )
            for port in set(ports)
        }
        if inputs:
            self.keep(self.lookup.apply_ports(inputs))

    def keep(self, outputs):
        for port, events in outputs.items():
            self.outputs.setdefault(port, []).extend(events)


def said_at(port, events):
    detail = {"": "v", "error": "exception", "expired": "value"}.get(port)
    return [(port, event["key" if port == "expired" else "n"], event.get(detail)) for event in events]


def compare(events, parts, restarts, ttl, renew, overwrite, max_entries, waits):
    model = Model(ttl, renew, overwrite, max_entries, waits)
    host = Host(
        expiration=f"{ttl}s",
        timestamp_field="t",
        lookup_timestamp_field="t",
        renew=renew,
        overwrite=overwrite,
        max_entries=max_entries,
        wait_for_table=Duration(30 if waits else 0),
    )
    for event in events:
        model.take(event)
    for part in parts:
        host.give(part)
        if restarts:
            host.restart()
    model.release()
    host.keep(host.lookup.finish())
    for port in ("", *Lookup.side_ports):
        found, expected = (
            said_at(port, host.outputs.get(port, [])),
            [said for said in model.said if said[0] == port],
        )
        # A staged row is found late, and a waiting event faulty, only after later ones.
        assert sorted(found) == sorted(expected) if port in ("late", "error") else found == expected
    return host


TRAFFIC = st.lists(
    st.fixed_dictionaries(
        {
            "port": st.sampled_from(
                ["in"] * 6 + ["update"] * 6 + ["delete"] * 2 + ["begin", "end", "end", "clear"]
            ),
            "k": st.sampled_from(["a", "b", 80, "80", "c" * 40] * 6 + [None, ["a"]]),
            "t": st.sampled_from([*range(-2, 28), "soon"]),
            "v": st.sampled_from(["x", "y" * 20, 0, {"a": [1]}] * 4 + ["absent"]),
        }
    ),
    min_size=10,
    max_size=60,
)


@given(
    TRAFFIC,
    cuts,
    st.booleans(),
    st.sampled_from([0, 3, 10]),
    st.booleans(),
    st.booleans(),
    st.sampled_from([3, 99]),
    st.booleans(),
)
def test_generated_traffic(traffic, cuts, restarts, ttl, renew, overwrite, max_entries, waits):
    events = [
        {key: value for key, value in event.items() if value != "absent"} | {"n": n}
        for n, event in enumerate(traffic)
    ]
    compare(events, chunked(events, cuts), restarts, ttl, renew, overwrite, max_entries, waits)


def test_heavy_churn_through_growth_compaction_and_snapshots():
    chance = random.Random(1)
    events = [
        {
            "port": chance.choice(["in"] + ["update"] * 12 + ["delete"] * 3),
            "k": chance.randrange(700),
            "t": n + chance.randrange(-30, 30),
            "v": "v" * chance.randrange(300),
            "n": n,
        }
        for n in range(30_000)
    ]
    for ttl in (0, 600):
        host = compare(events, chunked(events, range(0, 30_000, 997)), True, ttl, True, True, 10**6, False)
        assert sum(map(len, host.saved.values())) < 2_000_000


@given(
    st.lists(st.tuples(st.ip_addresses(), st.integers(0, 128)), max_size=6),
    st.lists(st.ip_addresses(), max_size=3),
)
def test_the_longest_prefix_wins(bases, others):
    bases = [(address, bits) for address, bits in bases if not getattr(address, "ipv4_mapped", None)]
    networks = [
        ipaddress.ip_network((a, (bits + more) % (a.max_prefixlen + 1)), strict=False)
        for a, bits in bases
        for more in (0, 9)
    ]
    addresses = [
        a for a in [*(address for address, _ in bases), *others] if not getattr(a, "ipv4_mapped", None)
    ]
    host = Host(match="cidr", wait_for_table=Duration(0))
    host.give(
        [{"port": "update", "k": str(n), "v": str(n)} for n in networks]
        + [{"port": "in", "k": str(a)} for a in addresses]
    )
    holders = [
        sorted((n for n in networks if address in n), key=lambda n: n.prefixlen) for address in addresses
    ]
    assert [event["v"] for event in host.outputs.get("", [])] == [
        str(found[-1]) for found in holders if found
    ]


def test_expired_pairs_with_composite_keys_several_values_and_networks():
    timed = {
        "expiration": "1s",
        "timestamp_field": "t",
        "lookup_timestamp_field": "t",
        "wait_for_table": Duration(0),
    }
    rows = [
        {"port": "update", "k": "10.1.2.3/8", "j": 1, "v": "x", "w": [2], "t": "1970-01-01T00:00:01Z"},
        {"port": "in", "t": 2},
    ]
    composite = Host(
        key_fields=("k", "j"), lookup_value_field=None, lookup_value_fields=("v", "none", "w"), **timed
    )
    networks = Host(match="cidr", **timed)
    composite.give(rows)
    networks.give(rows)
    at = {"expired_at": "1970-01-01T00:00:02.000Z"}
    assert composite.outputs["expired"] == [{"key": ["10.1.2.3/8", "1"], "value": {"v": "x", "w": [2]}, **at}]
    assert networks.outputs["expired"] == [{"key": "10.0.0.0/8", "value": "x", **at}]


def test_a_time_far_ahead_is_an_error_and_expires_nothing():
    host = Host(expiration="10s", timestamp_field="t", lookup_timestamp_field="t", wait_for_table=Duration(0))
    host.give(
        [
            {"port": "update", "k": 1, "v": 1, "t": 0},
            {"port": "in", "k": 1, "t": "9999-01-01"},
            {"port": "in", "k": 1, "t": 1},
        ]
    )
    assert (len(host.outputs[""]), host.outputs["error"][0]["exception"]) == (1, "BadTimestamp")


def test_an_idle_transaction_fails_and_its_later_rows_are_dropped():
    host = Host(wait_for_table=Duration(0))
    host.give([{"port": "begin"}, {"port": "update", "k": 1, "v": 1}])
    for _ in range(241):
        host.keep(host.lookup.tick())
    host.give([{"port": "update", "k": 1, "v": 2}, {"port": "end"}, {"port": "in", "k": 1}])
    assert [event["exception"] for event in host.outputs["error"]] == ["TransactionFailed"]
    assert len(host.outputs["discarded"]) == 1
