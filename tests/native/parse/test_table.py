"""CSV, W3C and line ends, wherever the reads are cut."""

import csv
import io
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.strategies import cuts, measured
from support.tables import read_table, rows_of


def cut(data, places):
    edges = sorted({0, len(data), *(place % (len(data) + 1) for place in places)})
    return [data[start:end] for start, end in itertools.pairwise(edges)]


def events(text, format="csv", **options):
    data = text.encode(options.get("encoding", "utf-8"))
    whole = measured(read_table([data], format=format, **options))
    by_byte = read_table(cut(data, range(len(data))), format=format, **options)
    assert (rows_of(by_byte), by_byte.event_ids()) == (rows_of(whole), whole.event_ids())
    assert len(set(whole.event_ids())) == len(whole)
    return list(whole)


def rows(text, format="csv", **options):
    return rows_of(events(text, format, **options))


def bad(line):
    return {"message": line, "malformed": True}


cells = st.lists(st.sampled_from([*'xé1,;|"#-', "x y", "x\ty", "\n", "\r\n", '""']), max_size=6).map("".join)


@given(
    st.lists(st.lists(cells, min_size=3, max_size=3).filter(any), max_size=20),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    cuts,
)
def test_csv_agrees_with_pythons(table, delimiter, line_end, quoting, encoding, places):
    text = io.StringIO(newline="")
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
    writer.writerows([["a", "b", "c"], *table])
    data = text.getvalue().encode(encoding)
    text.seek(0)
    found = read_table(cut(data, places), format="csv", encoding=encoding)
    assert rows_of(measured(found)) == list(csv.DictReader(text, delimiter=delimiter))
    assert found.event_ids() == read_table([data], format="csv", encoding=encoding).event_ids()


@given(
    st.lists(st.text("aé\r\n<", min_size=1, max_size=200), max_size=20),
    st.sampled_from(["\r", "\0", "\r\n", "\0\n", "<>", "¶"]),
    st.sampled_from(["utf-8", "utf-16"]),
    cuts,
)
def test_line_ends_agree_with_split(lines, line_end, encoding, places):
    text = "".join(f"xy{line}{line_end}" for line in lines)
    found = read_table(cut(text.encode(encoding), places), line_end=line_end, encoding=encoding)
    assert measured(found).values("message") == text.split(line_end)[:-1]


@pytest.mark.parametrize(
    "text",
    [
        "id,name\r1,ann\r",
        "\n,,\nid , name,\n\n1 , ann ,\n,\n",
        'sep=;\r\n"id";"name"\r\n1; "ann" ',
        "\ufeffid\tname\n\ufeffid\tname\n1\tann\nid\tname\n",
    ],
)
def test_csv_dialects(text):
    assert rows(text) == [{"id": "1", "name": "ann"}]


@pytest.mark.parametrize(("delimiter", "other"), [";,", "\t,", "|,", ",;", ",|"])
@pytest.mark.parametrize("quote", ["", '"'])
def test_a_row_with_many_of_another_delimiter_is_no_header(delimiter, other, quote):
    text = other.join("abcde")
    assert rows(f"level{delimiter}text\nwarn{delimiter}{quote}{text}{quote}\n") == [
        {"level": "warn", "text": text}
    ]


@pytest.mark.parametrize(
    ("text", "extra"),
    [
        ("level;text\n\nwarn;a,b,c,d,e,f,g\n", {}),
        ("level;text;user\nwarn;a,b,c,d,e,f,g\n", {}),
        ("level;text\nwarn;a,b,c,d,e,f,g;h\n", {"column_3": "h"}),
    ],
)
def test_a_ragged_or_set_apart_row_with_many_commas_is_no_header(text, extra):
    assert rows(text) == [{"level": "warn", "text": "a,b,c,d,e,f,g", **extra}]


@pytest.mark.parametrize("delimiter", ["; ", " | "])
def test_a_header_with_padded_delimiters_is_no_title(delimiter):
    assert rows(f"level{delimiter}text\nwarn{delimiter}a,b,c,d,e\n") == [
        {"level": "warn", "text": "a,b,c,d,e"}
    ]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("nuls", [1, 2, 500])
def test_nuls_among_held_lines_change_no_later_cell(end, nuls):
    data = ("Title\n\n" + "\0" * nuls + 'id,name\n1,"a\nb"\n').replace("\n", end).encode()
    whole, in_parts = (read_table(chunks, format="csv") for chunks in ([data], [bytes([n]) for n in data]))
    assert rows_of(whole) == rows_of(in_parts) == [bad("Title"), {"id": "1", "name": f"a{end}b"}]
    assert whole.event_ids()[-1] == in_parts.event_ids()[-1]


@pytest.mark.parametrize("delimiter", ";\t|")
def test_a_comma_in_a_title_is_no_delimiter(delimiter):
    table = "id;name;city;amount, EUR;note\n1;ann;Bonn;3,50;x\n".replace(";", delimiter)
    assert rows(f"Sales, March\n{table}") == [
        bad("Sales, March"),
        {"id": "1", "name": "ann", "city": "Bonn", "amount, EUR": "3,50", "note": "x"},
    ]


@pytest.mark.parametrize(
    "titles",
    [
        ["Users"],
        ["Users,,", "Made on 2026-03-01,,", ",,"],
        ["Users, by id", ""],
        [",,Details"],
        ["By:,bo", "On:,2026-03-01"],
    ],
)
def test_titles_are_sent_as_text(titles):
    assert rows("\n".join([*titles, "id,name,team", "1,ann,x"])) == [
        *(bad(title) for title in titles if title.strip(",")),
        {"id": "1", "name": "ann", "team": "x"},
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\nx,y,z\nw\n", [{"a": "x", "b": "y", "column_3": "z"}, {"a": "w"}]),
        ("a,,a,a_2\n1,2,3,4\n", [{"a": "1", "column_2": "2", "a_3": "3", "a_2": "4"}]),
        ("a,column_3\n1,2,3\n", [{"a": "1", "column_3": "2", "column_3_2": "3"}]),
        ("a,b\n" + "1," * 1003, [bad("1," * 1003)]),
        ('"a\nb",c\n1,2\n', [{"a\nb": "1", "c": "2"}]),
        ("name\n" + "name\n" * 60, [{"name": "name"}] * 60),
        ("name;2025\nann;1,5\n", [{"name": "ann", "2025": "1,5"}]),
        ("12,ann\n13,bo\n", [{"column_1": "12", "column_2": "ann"}, {"column_1": "13", "column_2": "bo"}]),
        ("a,b\n", []),
        ("file,host\nf,h\n", [{"file_extracted": "f", "host_extracted": "h"}]),
        ('a,b\n5" disk,"big" sale\n', [{"a": '5" disk', "b": '"big" sale'}]),
        ('a,b\n1,"x\n2,y\n', [{"a": "1", "b": '"x'}, {"a": "2", "b": "y"}]),
        ('a,b\n1,"x,z\n2,y\n3,"v\nw"\n', [bad('1,"x,z'), {"a": "2", "b": "y"}, {"a": "3", "b": "v\nw"}]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_irregular_csv_loses_nothing(text, expected):
    assert rows(text) == expected


@pytest.mark.parametrize(("count", "limit"), [(10_001, 1 << 20), (30, 100)])
def test_a_stray_quote_holds_a_bounded_number_of_rows(count, limit):
    data = b'a,b\n1,"x\n' + b"2,y\n" * count + b'3,z"\n'
    assert read_table([data], format="csv", max_line_size=limit).values("b") == ['"x', *"y" * count, 'z"']


def test_a_long_row_comes_in_pieces():
    found = rows(f"a,b\n1,{'x' * 20}\n2,y\n", max_line_size=16)
    assert [row.get("piece") for row in found] == ["first", "last", None]
    assert found[0]["message"] + found[1]["message"] == f"1,{'x' * 20}"
    assert found[2] == {"a": "2", "b": "y"}


def test_columns_and_delimiter_can_be_given():
    assert rows("x^y\na^b\n", columns=("a", "b"), delimiter="^") == [{"a": "x", "b": "y"}]


def test_csv_follows_the_time_rule():
    good, wrong = events("timestamp,a\n1772359200,x\nsoon,y\n")
    assert good["timestamp"].startswith("2026-03-01T10:00:00")
    assert (wrong["timestamp_extracted"], wrong["timestamp"][-1]) == ("soon", "Z")
    (local,) = events("at,a\n2026-03-01 11:00:00,x\n", time_field="at", timezone="Europe/Paris")
    assert local["timestamp"].startswith("2026-03-01T10:00:00")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#Version: 1.0\r\n#Fields: a b \r\n1 - \r\n#Fields: b\r\n2\r\n", [{"a": "1"}, {"b": "2"}]),
        ("#Fields: a b c\n1\tx y\t-\n", [{"a": "1", "b": "x y"}]),
        ('#Fields: a b c\n"x ""y"""  "-" z\n', [{"a": 'x "y"', "b": "-", "c": "z"}]),
        ('#Fields: a b c\n"x y" z\n"x y z\n', [{"a": '"x', "b": b, "c": "z"} for b in ('y"', "y")]),
        ('#Fields: a,b,c\n1,,"x, y"\n', [{"a": "1", "c": "x, y"}]),
        ("0 1\n#Fields: a b\n1\n\n1 2 3\n# note\n", [bad("0 1"), bad("1"), bad("1 2 3"), bad("# note")]),
        ("#Fields: host a a\nh 1 2\n", [{"host_extracted": "h", "a": "1", "a_2": "2"}]),
    ],
)
def test_w3c(text, expected):
    assert rows(text, "w3c") == expected


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("#Fields: time date\n10:00:00 2026-03-01\n", {}),
        ("#Fields: date time\n2026-03-01 11:00:00\n", {"timezone": "Europe/Paris"}),
        ("#Fields: date-time,a\n2026-03-01T10:00:00.000Z,x\n", {}),
    ],
)
def test_w3c_gives_the_time(text, options):
    assert events(text, "w3c", **options)[0]["timestamp"].startswith("2026-03-01T10:00:00")


def test_a_wrong_w3c_time_stays_as_text():
    (event,) = events("#Fields: date time\n2020-13-01 10:00:00\n", "w3c")
    assert event["date"] == "2020-13-01"
    assert not event["timestamp"].startswith("2020")


@pytest.mark.parametrize("header", [None, True, False])
@pytest.mark.parametrize(
    ("first", "guess"),
    [
        *[(row, True) for row in ("host,200,404,500", "time,p50,95,99", "q,0.5,0.9,0.99", "a,b,c,d")],
        *[(row, False) for row in ("1,a,b,c", "a,2026-03-01,b,c", "a,10.0.0.1,b,c", "a,1772359200,b,c")],
    ],
)
def test_the_first_row_is_the_header_unless_it_is_plainly_data_or_the_config_says(first, guess, header):
    table = [first.split(","), ["w", "1", "2", "3"]]
    names = table.pop(0) if (guess if header is None else header) else [f"column_{n}" for n in range(1, 5)]
    names = ["host_extracted" if name == "host" else name for name in names]
    assert rows(f"{first}\nw,1,2,3\n", header=header) == [dict(zip(names, row, strict=True)) for row in table]


def test_line_end_keeps_a_quoted_cr():
    assert rows('a,b\r1,"x\ry\nz"\r', line_end="\r") == [{"a": "1", "b": "x\ry\nz"}]
