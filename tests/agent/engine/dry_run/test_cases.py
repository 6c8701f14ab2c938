import pytest

PASSING = """
[[test]]
name = "pairs are split"
input.app = ["a=1 b=2", { message = "a=3" }, "prose"]
expect.out = [{ a = "1", b = "2" }, { a = "3" }, { message = "prose" }]
expect.t1.unmatched = [{ message = "prose" }]
absent = ["c"]
"""


@pytest.fixture
def run(rig):
    def run(cases, name="logferry.test.toml"):
        rig.configure(
            {}, {"type": "kv"}, sink={"type": "http", "url": "${UNSET_URL}", "token": "${file:none}"}
        )
        (rig.folder / name).write_bytes(cases.encode())
        result = rig.command("test", "CONFIG")
        assert not rig.state.exists()
        return result.returncode, result.stdout + result.stderr

    return run


@pytest.mark.parametrize(
    "cases", [PASSING, "\ufeff" + PASSING.replace("\n", "\r\n")], ids=["clean", "windows"]
)
def test_a_case_passes_without_the_secrets(run, cases):
    assert run(cases) == (0, "ok    pairs are split\n1 passed, 0 failed\n")


def test_each_difference_is_spelled_out(run):
    assert run(
        """
        [[test]]
        name = "fields"
        input.t1 = [{ a = "1", b = true, d = 0 }]
        expect.out = [{ a = 1, b = 1, c = "x" }]
        exact = true
        [[test]]
        name = "counts"
        input.t1 = [{ a = 1 }]
        expect.out = []
        dead_letters = 1
        """
    ) == (
        1,
        """\
FAIL  fields
      out, event 1: {"a":"1","b":true,"d":0}
        a: expected 1, got "1"
        b: expected 1, got true
        c: expected "x", but it is missing
        d: expected no such field, got 0
FAIL  counts
      out: expected 0 events, got 1
        {"a":1}
      expected 1 dead letter, got 0
0 passed, 2 failed
""",
    )


@pytest.mark.parametrize(
    ("cases", "cause"),
    [
        (
            PASSING + PASSING.replace("expect.out", "expect.otu"),
            ':12: test.2.expect.otu: no component or port "otu"',
        ),
        (PASSING.replace("[[test]]", "[test]"), "two pairs of brackets"),
        (PASSING.replace("input.app", "input.t1"), "write a list of events"),
        (PASSING.replace("absent", "absnet"), 'did you mean "absent"'),
        ("", "start each case with [[test]]"),
    ],
)
def test_a_mistake_in_the_cases_is_named(run, cases, cause):
    status, said = run(cases)
    assert status == 2 and cause in said


def test_no_cases_is_no_success(run):
    status, said = run(PASSING, "other.toml")
    assert status == 2 and "logferry.test.toml" in said
