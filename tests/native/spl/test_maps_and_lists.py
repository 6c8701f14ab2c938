"""The functions of maps and lists, against plain Python."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logferry.api.language import BadProgram
from support.language import FakeContext, run, value

SCALARS = st.integers(-3, 12) | st.text('aé"', max_size=2)
LISTS = st.lists(SCALARS, max_size=6)
NAMES = st.text('ab"', max_size=2)
MAPS = st.dictionaries(
    NAMES, st.recursive(SCALARS | LISTS, lambda inner: st.dictionaries(NAMES, inner), max_leaves=5)
)


def ordered(items):
    return sorted(items, key=lambda item: (isinstance(item, str), item))


def leaves(members, prefix=""):
    for name, item in members.items():
        if isinstance(item, dict) and item:
            yield from leaves(item, f"{prefix}{name}.")
        else:
            yield prefix + name, item


def check(expected, **event):
    assert {expression: value(expression, **event) for expression in expected} == expected


@given(LISTS, LISTS, SCALARS, st.integers(-7, 7))
def test_lists(a, b, x, n):
    start = n - 1 if n > 0 else n + len(a)
    inside = n != 0 and 0 <= start < len(a)
    expected = {
        "array(length(a), cardinality(json_format(a)), mvcount(a))": [len(a), len(a), len(a) or None],
        "array(contains(a, x), array_position(a, x))": [x in a, a.index(x) + 1 if x in a else 0],
        "array_remove(a, x)": [item for item in a if item != x],
        "array(array_concat(a, b), mvappend(a, x, null, b))": [a + b, [*a, x, *b]],
        "flatten(array(a, x, array(b)))": [*a, x, b],
        "array(array_distinct(a), mvdedup(a))": [list(dict.fromkeys(a))] * 2,
        "array(array_sort(a), mvsort(a))": [ordered(a), sorted(a, key=str)],
        "array(array_min(a), array_max(a))": [ordered(a)[0], ordered(a)[-1]] if a else [None, None],
        "array_join(a, x)": str(x).join(map(str, a)),
        "element_at(a, n)": a[start] if inside else None,
        "slice(a, n, 2)": a[start : start + 2] if inside else [] if n else None,
        "mvindex(a, n)": a[n] if -len(a) <= n < len(a) else None,
    }
    check(expected, a=a, b=b, x=x, n=n)


@given(MAPS, MAPS, NAMES)
def test_maps(a, b, name):
    expected = {
        "array(map_keys(a), map_values(a), cardinality(a))": [list(a), list(a.values()), len(a)],
        "map(map_keys(a), map_values(a))": a,
        "map_concat(a, b)": a | b,
        "element_at(a, name)": a.get(name),
        "json_object('a', a, name, b, 'c', null)": {"a": a, name: b, "c": None},
        "flatten(a)": dict(leaves(a)),
    }
    check(expected, a=a, b=b, name=name)


def test_text_that_looks_like_a_list_is_still_text():
    check({"contains(m, 'debug')": True, "length(m)": 11, "mvcount(m)": 1}, m='["nodebug"]')


def test_a_name_without_a_value_is_refused():
    with pytest.raises(BadProgram, match="a value after each name"):
        value("json_object('a', 1, 'b')")


@pytest.mark.parametrize(
    "expression",
    ["flatten(wide)", "flatten(json_object('a', many), long)", "array_join(map_keys(many), long)"],
)
def test_a_product_of_sizes_is_a_dead_letter(expression):
    many, long, witness = dict.fromkeys(map(str, range(1000)), 0), "x" * 10_000, FakeContext()
    event = {"many": many, "long": long, "wide": {long: many}}
    assert run(f"extend v = {expression}", [event], witness=witness)[""] == []
    assert ["32 times" in reason for reason, _ in witness.letters] == [True]
