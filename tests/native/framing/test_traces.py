import itertools
import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logferry import kernels
from support import traces_twin
from support.paths import ROOT
from support.strategies import ORIGIN, chunked, cuts, frame_all

SAMPLES = {path.stem: path.read_text().strip("\n") for path in sorted(ROOT.glob("tests/data/traces/*.log"))}
# Model-written, after the output of runtimes and libraries that have no sample.
SAMPLES |= {
    "dotnet-uncaught": "Unhandled exception. System.InvalidOperationException: cannot save\n"
    " ---> System.IO.IOException: gone\n   at Shop.Store.Write(String path) in /app/Store.cs:line 7\n"
    "   --- End of inner exception stack trace ---\n   at Shop.Store.<>c.<Save>b__0_0()\n"
    "--- End of stack trace from previous location ---\n   at Program.<Main>$(String[] args)",
    "dotnet-logger": "fail: Shop.Orders[1]\n      order failed\n      System.Exception: gone\n"
    "         at Shop.Orders.Save() in /app/Orders.cs:line 9",
    "spring": "2026-03-01T10:00:00.000Z ERROR 1 --- [main] shop.App : failed\n\n"
    "java.lang.Error: gone\n\tat shop.App.main(App.java:3) ~[classes/:na]",
    "sqlalchemy": 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n'
    "sqlalchemy.exc.IntegrityError: duplicate key\nDETAIL:  Key (id)=(1) already exists.\n\n[SQL: INSERT]",
    "pydantic": 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n'
    "pydantic_core.ValidationError: 1 validation error for User\nid\n  Field required [type=missing]",
    "zap": "10:00:00\tERROR\tfailed\nmain.main\n\t/app/main.go:9\nruntime.main\n\t/go/proc.go:250",
    "ruby-3.4": "app.rb:1:in 'Object#f': gone (RuntimeError)\n\tfrom app.rb:2:in '<main>'",
    "rust-1.72": "thread 'main' panicked at 'gone', src/main.rs:2:5\nnote: run with `RUST_BACKTRACE=1` ...",
}
# Mono repeats an uncaught exception, and java.util.logging puts the time on a line of its own.
SAMPLES["mono-uncaught"] = SAMPLES["mono-uncaught"].partition("\n[ERROR]")[0]
SAMPLES["java-util-logging"] = SAMPLES["java-util-logging"].partition("\n")[2]

OTHER_LINES = [
    '{"level":"error","error":"java.lang.Error: gone"}',
    "2026-03-01 10:00:00 INFO started",
    "[2026-03-01 10:00:00] ERROR ValueError: no trace follows",
    "level=info msg=ready",
    "I0301 10:00:00.000000 1 main.go:9] ready",
    "Mar  1 10:00:00 web cron[1]: ready",
    '10.0.0.1 - - "GET / HTTP/1.1" 200',
    "INFO:root:ready",
    "ready",
    "Listening on port 80 (http)",
    "db.example.com",
    "java.lang.Error: no trace follows",
    "panic: no trace follows",
    "",
]
INDENTED_LINES = ["  indented", "\thost:5432", "  at noon (or later)", "  at 10:11:12", "  ... 3 items", "}"]


def batches_of(chunks, limit=1 << 20, **options):
    return frame_all(kernels.Framer(limit, traces=True, **options), chunks)


def joined(*lines):
    data = "".join(f"{line}\n" for line in lines).encode()
    return [message for batch in batches_of([data]) for message in batch.values("message")]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_trace_is_one_event_and_takes_none_of_the_lines_after_it(name):
    lines = [each for line in OTHER_LINES for each in (OTHER_LINES[0], SAMPLES[name], line, "next")]
    assert joined(*lines) == lines


def test_traces_that_follow_each_other_stay_apart():
    # Ruby writes an exception's cause just as it writes a new exception.
    pairs = [pair for pair in itertools.product(SAMPLES, repeat=2) if {name[:4] for name in pair} != {"ruby"}]
    lines = [line for first, second in pairs for line in ("{}", SAMPLES[first], SAMPLES[second])]
    assert joined(*lines) == lines


@pytest.mark.parametrize("line", ["ready", "bash: line 2: 17 Segmentation fault", "  indented"])
@pytest.mark.parametrize(
    "stack",
    [
        'ERROR:root:odd\nStack (most recent call last):\n  File "a.py", line 6, in <module>\n    main()',
        'Timeout (0:00:01)!\nThread 0x7f20 (most recent call first):\n  File "a.py", line 1 in <module>',
    ],
)
def test_a_python_stack_with_no_exception_ends_at_its_last_frame(stack, line):
    assert joined(stack, line) == [stack, line]


def test_no_other_lines_are_joined():
    lines = list(itertools.chain(*itertools.product(OTHER_LINES + INDENTED_LINES, repeat=3)))
    assert joined(*lines) == lines


@pytest.mark.parametrize(
    ("name", "after_any_text", "after_an_error"),
    [
        ("java-circular", True, True),
        ("mono-aggregate", True, True),
        ("python-chained", False, True),
        ("node-cause", False, True),
        ("java-uncaught", False, False),
        ("dotnet-uncaught", False, False),
        ("node-uncaught", False, False),
        ("go-nil", False, False),
        ("ruby-cause", False, False),
        ("rust-unwrap", False, False),
    ],
)
def test_which_traces_join_the_line_before(name, after_any_text, after_an_error):
    trace = SAMPLES[name]
    for line, joins in [
        ("10:00:00 INFO ready", after_any_text),
        ("ready", after_any_text),
        ("ERROR:root:failed", after_an_error),
        *[(text, False) for text in ('{"level":"ERROR"}', '[{"a":1}]', "[1, 2]", ' {"a":1}', "}", "")],
    ]:
        assert joined(line, trace) == ([f"{line}\n{trace}"] if joins else [line, trace])


def test_json_and_blank_lines_do_not_wait():
    framer, progress = kernels.Framer(100, traces=True), kernels.Progress()
    for line, sent in [
        ("text", []),
        ("{}", ["text", "{}"]),
        ("", [""]),
        ("a.Error", []),
        ("{}", ["a.Error", "{}"]),
    ]:
        batch, progress = framer.feed(progress, f"{line}\n".encode(), ORIGIN, {})
        assert batch.values("message") == sent
    assert progress.joins == ()


def test_a_message_may_have_a_hundred_lines():
    assert len(joined("a.Error: x", *["more"] * 99, "\tat a.B.c(B.java:1)")) == 1
    assert len(joined("a.Error: x", *["more"] * 100, "\tat a.B.c(B.java:1)")) == 101


def test_a_trace_with_a_very_long_line_is_joined():
    assert len(joined("failed", "a.Error: " + "E(é" * 200_000, "\tat a.B.c(B.java:1)")) == 1


@st.composite
def logs(draw):
    """Parts of traces, mixed with other lines."""
    lines = []
    for text in draw(
        st.lists(st.sampled_from([*SAMPLES.values(), *OTHER_LINES, *INDENTED_LINES]), max_size=8)
    ):
        start = draw(st.sampled_from([0, 0, 1, 2, 5]))
        lines += text.encode().split(b"\n")[start : start + draw(st.integers(1, 30))]
    return lines


def restarted_between(chunks, limit, **options):
    """As frame_all, but each chunk meets a new framer, and a Progress that was saved."""
    progress = kernels.Progress()
    for chunk in chunks:
        batch, progress = kernels.Framer(limit, traces=True, **options).feed(progress, chunk, ORIGIN, {})
        progress = msgspec.msgpack.decode(msgspec.msgpack.encode(progress), type=kernels.Progress)
        yield batch
    yield kernels.Framer(limit, **options).flush(progress, ORIGIN, {})[0]


@given(logs(), cuts, st.sampled_from([1, 3, 1000]), st.sampled_from([400, 1 << 20]), st.booleans())
def test_any_reads_and_restarts_give_the_twins_events_and_offsets(lines, cuts, max_lines, limit, restart):
    lines = [line[:limit] for line in lines]
    offsets = [0, *itertools.accumulate(len(line) + 1 for line in lines)]
    chunks = chunked(b"".join(line + b"\n" for line in lines), cuts)
    assert [
        (event["message"], event.get("piece"), batch.origin(index).offset)
        for batch in (restarted_between if restart else batches_of)(chunks, limit, max_lines=max_lines)
        for index, event in enumerate(batch)
    ] == [(text, piece, offsets[index]) for text, piece, index in traces_twin.join(lines, max_lines, limit)]


def container_records(format, stream, time, text):
    """The line as two fragments."""
    for part, is_end in ((text[:5], False), (text[5:], True)):
        if format == "cri":
            yield f"{time} {stream} {'F' if is_end else 'P'} {part}\n"
        else:
            yield json.dumps({"log": part + "\n" * is_end, "stream": stream, "time": time}) + "\n"


@given(logs(), logs(), cuts, st.sampled_from(["cri", "docker"]))
def test_stdout_and_stderr_are_joined_apart_and_keep_their_first_lines_time(stdout, stderr, cuts, format):
    streams, time = {"stdout": stdout, "stderr": stderr}, "2026-03-01T10:00:00.{:03}Z".format
    data = "".join(
        record
        for index in range(len(stdout) + len(stderr))
        for stream, lines in streams.items()
        for line in lines[index : index + 1]
        for record in container_records(format, stream, time(index), line.decode())
    )
    events = [event for batch in batches_of(chunked(data.encode(), cuts), format=format) for event in batch]
    for stream, lines in streams.items():
        assert [(event["message"], event["timestamp"]) for event in events if event["stream"] == stream] == [
            (text, time(index)) for text, _, index in traces_twin.join(lines)
        ]


@pytest.mark.parametrize(
    "first", ["Request failed: TimeoutError: slow", "TimeoutError: slow", "a.Error: slow"]
)
@pytest.mark.parametrize("cause", ["Caused by: nothing", "During handling of the above exception, it rained"])
@pytest.mark.parametrize("count", [0, 2])
def test_a_cause_with_no_frame_joins_nothing(first, cause, count):
    lines = [first, *["Serving a page"] * count, cause]
    assert joined(*lines) == lines


@pytest.mark.parametrize("first", ["Got TypeError: bad, retrying", "ERROR got TypeError: bad"])
def test_an_exception_named_in_mid_line_has_at_most_one_more_line_of_message(first):
    frame = "    at f (/app/a.js:1:2)"
    assert joined(first, "one", frame) == [f"{first}\none\n{frame}"]
    assert joined(first, "one", "two", frame) == [first, "one", f"two\n{frame}"]
