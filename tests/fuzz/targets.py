"""A function for each parser, which takes any bytes and raises only if the parser is at fault.

The first bytes choose options. `make fuzz` drives these under sanitizers.
"""

import gzip
import itertools
import json
import re
import tempfile
from array import array
from contextlib import suppress
from datetime import timezone
from pathlib import Path

import msgspec

from logferry import Batch, EncodingError, Schema, Secret, kernels
from logferry.api.language import BadProgram
from logferry.kernels import Separator
from logferry.spl.programs import compile_program
from logferry_native.events.combine import BatchBuilder, cut, merge
from logferry_native.parse.syslog.local_times import minute_near
from logferry_plugins.sources.forward import protocol as forward_protocol
from logferry_plugins.sources.forward.connections import Connection as ForwardConnection
from logferry_plugins.sources.forward.partials import PartialLines
from logferry_plugins.sources.hec import events as hec_events
from logferry_plugins.sources.syslog.frames import FrameDecoder
from logferry_plugins.transforms.lookup.table_files import BadTable, read_rows
from logferry_plugins.transforms.mask import Mask
from support import dicts_twin, loki, oracles, resp_twin, traces_twin
from support.formats import SAMPLES
from support.language import FakeContext
from support.one_pass import check_one_pass
from support.paths import ROOT
from support.strategies import ORIGIN, batch_of, check_against_lines_alone, frame_all, measured
from support.syslog_encoder_twin import STYLE
from support.tables import read_table, rows_of


def written(batch):
    """Check that the batch encodes as JSON in UTF-8, and the same after a trip through the spool."""
    output = measured(batch).to_ndjson()
    assert kernels.unpack(kernels.pack(batch)).to_ndjson() == batch.compact().to_ndjson() == output
    builder = BatchBuilder()
    for part in batch[:1], batch[1:]:
        builder.add(part)
    assert builder.finish().to_ndjson() == output
    return [oracles.strict_json(line) for line in output.decode().split("\n")[:-1]]


def check_dicts(batch):
    fast, slow = (each(batch, dict, lambda *_: None) for each in (Batch.map_events, dicts_twin.map_events))
    assert measured(fast).to_ndjson() == slow.to_ndjson()


def in_steps(data, step):
    return [data[at : at + step] for at in range(0, len(data), step)]


def framing(data):
    choice, step, text = *data[:2].ljust(2), data[2:]
    limit = (16, 64, 1000)[choice % 3]
    options = [
        {},
        {"format": "cri"},
        {"format": "docker"},
        {"continues": r"^\s"},
        {"format": "cri", "start": "^E"},
        {"traces": True},
        {"format": "cri", "traces": True, "max_lines": 3},
        {"format": "docker", "traces": True},
    ]
    chosen = options[choice // 3 % len(options)]
    whole, in_parts = (
        [event for batch in frame_all(kernels.Framer(limit, **chosen), chunks) for event in written(batch)]
        for chunks in ([text], in_steps(text, step + 1))
    )
    assert whole == in_parts
    if not chosen:
        assert [(event["message"], event.get("piece")) for event in whole] == oracles.frame(text, limit)
    elif chosen == {"traces": True} and text.isascii():
        lines = oracles.frame(text, limit)
        if not any(piece for _, piece in lines):
            expected = traces_twin.join([line.encode() for line, _ in lines], max_size=limit)
            assert [(event["message"], event.get("piece")) for event in whole] == [
                each[:2] for each in expected
            ]


MERGERS = [
    kernels.Merger(),
    kernels.Merger(overwrite=False, timezone="Europe/Paris"),
    kernels.Merger(time_field="a.b"),
]


def kv(data):
    choice, lines = data[:1].ljust(1)[0], data[1:].split(b"\xfe")
    format, fields, oracle, options = [
        ("logfmt", Separator(), oracles.logfmt, {}),
        ("logfmt", Separator(chars=",;"), lambda line: oracles.logfmt(line, rb"[,;]"), {}),
        ("query", Separator(chars="&"), oracles.query, {}),
        ("logstash", Separator(chars=" "), lambda line: oracles.logstash(line, False), {"brackets": True}),
        (
            "logstash",
            Separator(chars=" "),
            lambda line: oracles.logstash(line, True),
            {"brackets": True, "lenient": True},
        ),
        ("cef", Separator(cef=True), None, {}),
        ("logstash", Separator(pattern=" +"), None, {"bare_keys": True, "lenient": True}),
    ][choice % 7]
    tokenizer = kernels.Tokenizer(format, fields, Separator(chars="="), **options)
    editor = None if oracle else kernels.Editor(kernels.CharSet("*é"), kernels.CharSet("€"), "capitalize")
    parser = kernels.KvParser(
        tokenizer,
        target="pairs",
        allow_empty_values=format != "logstash",
        recursive=not oracle,
        key_editor=editor,
    )
    lines += lines  # Repeated keys take the fast path.
    merger = MERGERS[choice % len(MERGERS)]
    check_against_lines_alone(
        kernels.KvParser(tokenizer, keep_source=choice > 127, merger=merger).parse, lines
    )
    parsed, _ = parser.parse(batch_of(lines))
    check_dicts(kernels.KvParser(tokenizer).parse(batch_of(lines))[0])
    found = {int(event["n"]): event["pairs"] for event in written(parsed)}
    # The reference regex backtracks into a pair of backslashes (see test_kv.py), and is slow on long lines.
    if oracle and not (format == "logstash" and (b"\\\\" in data or len(data) > 150)):
        assert [found.get(number, {}) for number in range(len(lines))] == list(map(oracle, lines))


def json_text(data):
    lines = data.split(b"\xfe") * 2
    parsed, _ = kernels.parse_json(Batch({"\0\0": line} for line in lines), "\0\0", keep_source=False)
    check_dicts(parsed)
    if max(line.count(b"[") + line.count(b"{") for line in lines) < 200:
        assert written(parsed) == [found for found in map(oracles.json_object, lines) if found is not None]
    slices = cut(Batch({"\0\0": line} for line in lines), 3)
    joined = merge(kernels.parse_json(each, "\0\0", keep_source=False)[0] for each in slices)
    assert joined.to_ndjson() == parsed.to_ndjson()
    old = {"host": "real", "timestamp": "2026-03-01T10:00:00Z"}
    for merger, target in itertools.product(MERGERS, [None, "log"]):
        parsed, _ = kernels.parse_json(
            Batch({"m": line, **old} for line in lines), "m", target, merger=merger
        )
        measured(parsed).to_ndjson()
        assert set(parsed.values("host")) <= {"real"}
        assert all(re.fullmatch(r"[-\d]{10}T[:\d]{8}(\.\d+)?Z", time) for time in parsed.values("timestamp"))


CSV_PROGRAMS = [
    compile_program(f"parse-csv {flags} message as a, b, c", "sql", Schema(), {})
    for flags in ("", "-quote='\"'", "-strict -delim='^_^' -quote='\"'")
]


def csv(data):
    for program in CSV_PROGRAMS:
        assert len(written(program.run(batch_of([data]), FakeContext())[""])) == 1
    with tempfile.NamedTemporaryFile(suffix=".csv") as file, suppress(BadTable):
        file.write(data)
        file.flush()
        for numbers, rows in read_rows(Path(file.name), ["id", "team"]):
            assert len(numbers) == len(written(rows))


TABLES = [
    {"format": "csv"},
    {"format": "csv", "line_end": "\0"},
    {"format": "csv", "line_end": "<>", "delimiter": " "},
    {"format": "csv", "columns": ("a", "", "a", "host", "time")},
    {"format": "w3c"},
    {"format": "w3c", "timezone": "Europe/Paris", "line_end": "\r"},
]


def table(data):
    choice, step, text = *data[:2].ljust(2), data[2:]
    options = {**TABLES[choice % len(TABLES)], "max_line_size": 1 << 20 if choice < 128 else 32}
    with suppress(EncodingError):
        whole, in_parts = (read_table(chunks, **options) for chunks in ([text], in_steps(text, step + 1)))
        assert all(event["host"] == "here" for event in written(whole) + written(in_parts))
        assert len(set(in_parts.event_ids())) == len(in_parts)
        assert rows_of(whole) == rows_of(in_parts)


def spl(data):
    text, *values = data.split(b"\xfe")
    try:
        program = compile_program(text.decode(errors="replace"), ("sql", "spl2")[len(data) % 2], Schema(), {})
    except BadProgram:
        return
    fields = {"a": 1, "b": "x,y=2", "m": '{"k":[1,"é"]}', "n": -(2**63), "x": {"k": [1.5]}, "t": b"\xff"}
    events = [fields, {}, *(dict.fromkeys(fields, value.decode(errors="replace")) for value in values[:3])]
    for output in program.run(Batch(events), FakeContext()).values():
        written(output)


def regex(data):
    pattern, *lines = data.split(b"\xfe")
    check_one_pass(pattern.decode(errors="replace"), lines)


def syslog(data):
    step, text = data[:1].ljust(1)[0] + 1, data[1:]

    def messages(chunks):
        frames = FrameDecoder(100)
        return [*(frame for chunk in chunks for frame in frames.feed(chunk)), *frames.flush()]

    assert messages([text]) == messages(in_steps(text, step))
    parser = kernels.SyslogParser(
        lambda *parts: minute_near(1_800_000_000, timezone.utc, *parts), timezone.utc
    )
    datagrams = [(message, "192.0.2.1") for message in text.split(b"\xfe")]
    events = parser.parse(datagrams, ORIGIN, {})
    assert len(written(events)) == len(datagrams)
    relayed, _, _ = kernels.syslog_messages(events, STYLE._replace(is_3164=step % 2 == 0, max_size=480))
    assert all(len(message) <= 480 and b"\n" not in message for message in relayed)


FORMATS = [format("Europe/Paris") for format in kernels.FORMATS.values()]


def formats(data):
    choice, lines = data[:1].ljust(1)[0], data[1:].split(b"\xfe")
    parser, merger = FORMATS[choice % len(FORMATS)], MERGERS[choice // len(FORMATS) % len(MERGERS)]
    for target in (None, "log"):
        parsed, unmatched = parser.parse(batch_of(lines), "message", target, choice > 127, merger)
        assert len(written(parsed)) + len(unmatched) == len(lines)
        assert unmatched.texts("message") == [lines[number] for number in unmatched.values("n")]
    check_against_lines_alone(lambda batch: parser.parse(batch, "message", None, False, merger), lines)


def _varied_records():
    """In these samples, nearly every line takes another path through its parser."""
    for name in ("haproxy", "auditd", "leef", "aws_alb"):
        for line in (SAMPLES / f"{name}.log").read_bytes().splitlines():
            yield bytes([list(kernels.FORMATS).index(name)]) + line


def _richest_records():
    """For each format and each sample of a real log, the line or run of lines that gives the most fields."""
    for path in sorted(SAMPLES.iterdir()):
        lines = path.read_bytes().splitlines()
        runs = [b"\n".join(lines[at : at + size]) for size in (1, 3, 8, 15) for at in range(len(lines))]
        for choice, parser in enumerate(FORMATS):
            if parsed := parser.parse(batch_of(runs), "message", "log", True, MERGERS[0])[0]:
                yield bytes([choice]) + max(parsed, key=lambda event: len(event["log"]))["message"]


GROK_DEFINITIONS = {"OWN": "%{WORD:[a][b]}(?: %{OWN2})?", "OWN2": "%{NUMBER:[a][n]:float}"}


def grok(data):
    """The first line is a pattern, and the others are texts."""
    choice, (pattern, *lines) = data[:1].ljust(1)[0], data[1:].split(b"\xfe")
    try:
        compiled = kernels.compile_grok(pattern.decode(errors="replace")[:200], GROK_DEFINITIONS)
    except ValueError:
        return
    parser = kernels.Grok([compiled.pattern], MERGERS[choice % 3], "to" if choice & 4 else None)
    parsed, unmatched, _ = parser.parse(batch_of(line[:200] for line in lines), "message")
    assert len(written(parsed)) + len(unmatched) == len(lines)
    assert len(written(parser.parse(parsed, "message", False)[0])) <= len(parsed)  # It joins its own objects.


def forward(data):
    """Any bytes as a stream of messages, as packed entries, and as a PING."""
    step, stream = data[0] + 1 if data else 1, data[1:]
    connection, partials = ForwardConnection(None, "p", None), PartialLines({})
    whole = b"".join(connection.whole_messages(piece) for piece in in_steps(stream, step))
    assert whole == stream[: kernels.scan_msgpack(stream, 0, 0)[0]]
    reader = kernels.ForwardReader(
        lambda: written(partials.join(reader.take())),
        lambda packed, compression: forward_protocol.inflate(packed, compression, limit=1 << 16),
    )
    for messages in (stream, b"\x92\xa1t\xc6" + len(stream).to_bytes(4, "big") + stream):
        with suppress(ValueError):
            reader.read(messages, b"p", [])
        written(partials.join(reader.take()))
    with suppress(ValueError):
        forward_protocol.pong(stream, b"nonce", Secret("the fuzzer's shared key"))


def hec(data):
    for is_raw in (False, True):
        events, _ = hec_events.events_of(data, {"host": "h", "index": "i"}, is_raw=is_raw)
        assert len(written(events)) == len(events)


def http(data):
    for as_text in (False, True):
        events, _ = kernels.parse_posted(data, "2026-03-01T10:00:00Z", 1000, as_text=as_text, peer_field="p")
        assert len(written(events)) == len(events)
        # A second tier changes nothing.
        again, unparsed = kernels.parse_posted(events.to_ndjson(), "", 1000)
        assert unparsed or again.to_ndjson() == events.to_ndjson()


def otlp(data):
    for is_json in (True, False):
        try:
            events = kernels.parse_otlp(data, 1000, 1 << 20, is_json=is_json)
        except ValueError:
            continue
        assert events is None or len(written(events)) == len(events)


def spool(data):
    """A checksum protects the values, so `unpack` need only withstand a broken structure."""
    try:
        events = kernels.unpack(data)
    except ValueError:
        return
    assert kernels.unpack(kernels.pack(events)).to_ndjson() == events.to_ndjson()
    assert len(events.event_ids()) == len(events)


def reduce(data):
    """The bytes are a saved segment, and each line is an event's time and its key."""
    with suppress(ValueError):
        kernels.KeyTable(8, 100, 1 << 16).load(0, data)
    lines = [line.decode(errors="replace").partition("|") for line in data.splitlines()]
    batch = Batch([{"timestamp": time, "k": key, "sample_rate": key} for time, _, key in lines])
    for kept, dropped in [
        kernels.sample(batch, 3, (batch, "k"), None),
        kernels.Throttle(1, 4, 1000, 1).apply(batch, (batch, "k"), 2e9),
        kernels.Dedupe(1, 4, 1000).apply(batch, [(batch, "k")], 2e9),
    ]:
        assert len(kept.to_ndjson().splitlines()) + len(dropped) == len(batch)


def _fields_of(data):
    """Each line is an event's text, and its JSON if it has any."""
    return kernels.parse_json(Batch([{"m": line} for line in data.splitlines()]), "m", keep_source=True)[0]


def loki_entries(data):
    choice, batch = data[:1].ljust(1)[0], _fields_of(data[2:])
    times = kernels.DistinctTimes(bytearray(kernels.TIMES_SIZE))
    body, nanos, sizes, _ = kernels.loki_stream(batch, b"{}", ["m"] * (choice & 1), bool(choice & 2), times)
    (stream,) = loki.PushRequest.FromString(body).streams
    assert len(stream.entries) == len(nanos) // 8 == len(batch)
    assert [len(entry.line.encode()) for entry in stream.entries] == list(array("Q", sizes))
    for entry in stream.entries:
        names = [pair.name for pair in entry.metadata]
        assert names == list(map(loki.normalized, names))


def bodies(data):
    batch = _fields_of(data)
    bulk = kernels.bulk_body(batch, b'{"create":{"_id":"', {"host": "host.name"}, ["_id"])
    for body, count in ((bulk, 2 * len(batch)), (kernels.hec_body(batch, b""), len(batch))):
        assert len(list(map(oracles.strict_json, body.decode().split("\n")[:-1]))) == count
    arguments = b"c:", batch.event_ids(), batch, batch.field_names(), True, len(data) % 3
    assert kernels.hash_commands(*arguments) == resp_twin.hash_commands(*arguments)


def _add_to_series(table, batch, buckets):
    labels, limits = [(batch, "k"), (batch, "m")], {"max_series": 3, "now": 9, "idle_before": 5}
    return kernels.add_to_series(table, len(batch), labels, (batch, "if"), (batch, "n"), buckets, **limits)


def series(data):
    """The bytes are a saved table, and also the events to add."""
    batch = _fields_of(data)
    for buckets in (None, [0.5, 10]):
        with suppress(ValueError):
            kernels.read_series(_add_to_series(data, batch, buckets)[0], buckets)
        table, undecided, invalid, _ = _add_to_series(b"", batch, buckets)
        found = kernels.read_series(table, buckets)
        assert len(found) <= 4
        assert sum(sum(numbers[1:]) for _, numbers in found) <= len(batch) - undecided - invalid


FUNCTIONS = range(6)  # every accumulator


def _groups_of(batch):
    found = kernels.Groups(FUNCTIONS)
    kernels.add_to_groups(batch, [(batch, "k")], [(batch, "n")] * len(FUNCTIONS), 1 << 60, 3, lambda _: found)
    return found


def _rows_of(found):
    results = [(f"r{function}", function, function, 0.5) for function in FUNCTIONS]
    return found.take_rows(1000, {}, ["k"], results, ORIGIN).to_ndjson()


def groups(data):
    """The bytes are a saved segment, and also events, whose rows must be the same once saved and loaded."""
    with suppress(ValueError):
        damaged = kernels.Groups(FUNCTIONS)
        damaged.load(data)
        _rows_of(damaged)
    saved, loaded = _groups_of(_fields_of(data)), kernels.Groups(FUNCTIONS)
    loaded.load(saved.segment()[0])
    assert _rows_of(loaded) == _rows_of(saved)


EVENT_LINES = (
    b'{"k":"a","n":1.5,"if":true,"message":"x","a.b":{"c":[1],"":{"__d__":null}},"host":{"name":1},"_id":2}\n'
    b'{"k":[1],"n":-7,"if":"true","timestamp":"2026-03-01T10:00:00.5Z","host":"\\u00e9","2":1e300}\n\xff'
)
PATH_PROGRAMS = [
    "extend m.k[-1] = x, x.k.a = m, a.b = 1, b[0].k = null, t.k = t",
    "project-away m.k[0].k.k, x.k[-1], b['k'] | project-rename x.y.z = m.k, m.k = a",
    "fields - *.k, m[*].k* | fields m.*.k, x.k[0], a.b",
    "expand-values m.k | expand-values x.k as m.a | pack-fields -include='a' as x.all",
    "parse-csv -mode='preserve' m.k[1] as x.k, x.a.b | parse-json m.k | parse-kv x.a",
    "extend a = flatten(m, b), b = array_sort(mvdedup(flatten(m))), t = map(m, m), n = map_concat(m, x)",
    "extend a = mvindex(json_parse(m), -1, n), b = slice(m, n, 2), t = json_object(t, array(t, m), b, x)",
    r"parse-regexp m, '(\w)(.*)' as a, t | extend b = a | where a != 'x' | project-away m | extend n = t",
]
MASK = Mask(keys=("password", "api_key", "authorization", "pin", "clé*"), patterns=(r"\d{16}",))
MASK.open(FakeContext())


def mask(data):
    """Mask any text as a value, a name and a nested value. A secret on the line before it must not leak."""
    text, _, other = data.partition(b"\xfe")
    word, secret = text.decode(errors="replace"), "\U0001f511"
    events = [
        {"m": text, "pin": other},
        {word: 1, "n": [{word: word}, [word, other.decode(errors="replace")]]},
    ]
    assert len(written(MASK.apply(Batch(events)))) == len(events)
    if len(data) < 200:  # Deeper nesting could be refused.
        parsed, _ = kernels.parse_json(Batch([{"m": text}]), "m", keep_source=True)
        assert len(written(MASK.apply(parsed))) == len(parsed)
    (event,) = written(MASK.apply(Batch([{"m": f"password={secret}\n{word.replace(secret, '')}"}])))
    assert secret not in event["m"]


def _programs():
    examples = re.findall(r"^\| `(.+?)` \|", (ROOT / "docs/language.md").read_text(), re.MULTILINE)
    texts = [text.replace("\\|", "|") for text in examples]
    programs = [form.format(text).encode() for text in texts for form in ("{}", "extend v = {}")]
    nested = b'\xfe{"k":[{"k":"{\\"k\\":1}"},2], "\\u006b":{"a":null}}\xfe[[1,"a"],{"k":{"k":2}},1]'
    return programs + [program.encode() + nested for program in PATH_PROGRAMS]


def _choices(count, *samples):
    return [bytes([choice, 200]) + sample for choice, sample in itertools.product(range(count), samples)]


TARGETS = {
    "framing": (
        framing,
        # The first two bytes choose `traces` with the widest limit, and reads of 64 bytes.
        [b"\x11\x3f" + path.read_bytes()[:400] for path in sorted(ROOT.glob("tests/data/traces/*"))[::4]]
        + _choices(
            24,
            b"\xef\xbb\xbfError\r\n at a\n\tat b\n" * 9,
            b"2026-03-01T10:00:00.1Z stdout P E1\n2026-03-01T10:00:00.1Z stderr F x\n" * 3,
            b'{"log":"a\\n","stream":"stdout","time":"2026-03-01T10:00:00Z","attrs":{"a":"b"}}\n' * 3,
        ),
    ),
    "kv": (
        kv,
        _choices(7, b'a=1 b="x\\"\\u00e9" c=(y z)\xfea=2 b=%41&c=;d=,', b"CEF:0|a|b|c|d|e|1|k=v \\= j=2"),
    ),
    "json": (json_text, [json.dumps({"a": [1.5e30, {"b": None}], "c": "é\n", "d": True, "e": -1}).encode()]),
    "csv": (
        csv,
        [b'\xef\xbb\xbfnote\r\nid;team\r\n1;"a ""b"""\r\n', b'a,"b,c",d^_^e', b'{"id":1,"team":"x"}\n'],
    ),
    "table": (
        table,
        _choices(
            len(TABLES),
            b'\xef\xbb\xbfTitle\r\n\r\nid;;id;host\r\n1;"a\r\n""b""";c;d;e\r\n2;"x\r\n3;"y" z\r\n',
            b'sep=|\ra|time\r1|2026-03-01T10:00:00Z\0a b<>1 "2<>3"<>',
            b'#Time Format: Local\n#Fields: date time a\n2026-03-01 10:00:00 "b c"\n-\t-\tx\n#Fields: a,b',
        ),
    ),
    "regex": (
        regex,
        [
            rb'^(\S+) \[([^\]]*)\] "(?<a>.*?)" (\d{1,3})$'
            + b'\xfeh\xc3\xa9 [x y] "a"b" 200\xfe\xff [] "" 1\n',
            rb"(?:(\w++)=(.+), and a long literal )x?" + b"\xfek=a,b, and a long literal x",
        ],
    ),
    "spl": (spl, _programs()),
    "syslog": (
        syslog,
        [
            b"\x05<13>Dec 31 23:59:58 web1 app[1]: hi\n9 <13>a: hi",
            b'\x05<13>1 2026-12-31T23:59:58.1+01:00 h a 1 m [o a="\\"" a="2"][e] hi',
            b"\x05<13>7: sw1: 000012: *Dec 31 2026 23:59:58.1 CET: %SYS-5-X: hi\xfe<13>7: 1w2d: %SYS-5-X: hi",
            b"\x05<13>7: r1 RP/0/RP0/CPU0:Dec 31 23:59:58 GMT+1: bgp[1]: %A-5-B : hi\xfe<13>fw : %A-5-B: hi",
            b"\x05<13>Dec 31 23:59:58 Message forwarded from h: a: hi\xfe<13>1 1798618502.35 h hi",
            b"\x05<13>2026/12/31 11:59:58 PM -8:00 h My App[1]: hi\nthere\0<13>1 - h a 1 - [o a=1 ] CEF:0|\0",
        ],
    ),
    "formats": (formats, [*_richest_records(), *_varied_records()]),
    "grok": (
        grok,
        [
            bytes([choice]) + seed
            for choice in (0, 1, 5)
            for seed in (
                b"%{OWN} %{DATA:c},(?<c:int>[^[:alpha:]&&\\S]+)(?i)x{,2}\xfeab -01.50 \xff,+7X\xfeab",
                b"%{GREEDYDATA:timestamp}\xfe04/Mar/2026:10:11:12 +0100\xfeMar  4 10:11:12.5"
                b"\xfe3/14/2026 1:02:03",
                b"%{NOTSPACE:f:float}.*a.*b.*cd.*\\b$\xfe-.5e+10 a b cd e",
            )
        ],
    ),
    "forward": (
        forward,
        [
            b"\x05" + msgspec.msgpack.encode(seed)
            for seed in (
                ["t", 1.5, {"log": "é", "tag": [None, True, -200, {1: b"\xff"}]}, {"chunk": "c"}],
                ["t", [[[msgspec.msgpack.Ext(0, b"\xff" * 8), {}], {"a": 1}], [[1, {"m": 1}], {}], 7]],
                ["t", gzip.compress(b"\x92\x01\x80", mtime=0), {"compressed": "gzip", "fluent_signal": 0}],
                ["t", 1, {"log": "a", "partial_id": "i", "partial_ordinal": "1", "partial_last": "true"}],
                ["PING", "host", b"salt", "digest", "", ""],
            )
        ],
    ),
    "hec": (
        hec,
        [b'{"event":{"a":1},"time":1.5,"fields":{"b":[1]},"index":"i"} {"event":"x"}', b'[{"event":1}]'],
    ),
    "http": (
        http,
        [
            b'{"a":{"b":[1]},"date":1772359200.5,"p":1}{"timestamp":"x"}\n{"a":\n text',
            b'[{"a":"\\n"}, 1]\n[1] x',
        ],
    ),
    "otlp": (
        otlp,
        [
            b'{"resourceLogs":[{"scopeLogs":[{"scope":{"name":"s"},"logRecords":[{"timeUnixNano":"1","spanId":"aB",'
            b'"body":{"arrayValue":{"values":[{"doubleValue":"NaN"},{"bytesValue":"/w=="}]}},'
            b'"attributes":[{"key":"message","value":{"intValue":"1"}}]}]}]}]}',
            bytes.fromhex(
                "0a490a120a100a09686f73742e6e616d6512030a016812331231090100000000000000100d2a122a100a0921"
                "000000000000e03f0a033a01ff32100a016d120b32090a070a016b12021801"
            ),
        ],
    ),
    "mask": (
        mask,
        [
            rb'{"a":[{"name":"pin","value":[1]},{"value":2,"key":"pin"},["--password","x"]],"pin":1234}',
            rb'"{\x22password\x22:\x22a\x5C\x22\x22}" \\u0026pin%253Dx&amp;quot;cl%C3%A9&#61;1' + b"\xfeabc",
            b"\x1b[1mpin\x1b[0m: x\n<a:password b='1'>x</a:password><a key='pin'>1</a> (b'pin', b'x')",
            b'u[pin][0]=a&b=1 authorization=Digest a="b", c=d --pin Some("x") ""pin"":""x""',
        ],
    ),
    "reduce": (reduce, [b"".join(b"2026-03-01T10:00:0%d.5Z|%d\n" % (n, n % 3) for n in range(9)), bytes(38)]),
    "loki": (loki_entries, _choices(4, EVENT_LINES)),
    "bodies": (bodies, [EVENT_LINES]),
    "series": (
        series,
        [EVENT_LINES, *(_add_to_series(b"", _fields_of(EVENT_LINES), each)[0] for each in (None, [0.5, 10]))],
    ),
    "groups": (groups, [EVENT_LINES, _groups_of(_fields_of(EVENT_LINES)).segment()[0]]),
    "spool": (spool, [kernels.pack(Batch([{"a": 1, "b": b"x", "c": [None]}, {"a": 1, "d": "é"}]))]),
}
