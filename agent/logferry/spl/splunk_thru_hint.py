"""Rejects Splunk's `thru kvstore_lookup_sink(...)`, with an error that shows the equivalent TOML."""

import json
import re

from logferry.api.language import BadProgram
from logferry.spl.operands import Operands
from logferry.spl.runtime import Operation

_ARGUMENT = re.compile(r"\b(lookup_dataset|predicate|mode|lookup_fields|event_fields)\s*[:=](?!=)\s*")


def thru(operands: Operands) -> list[Operation]:
    scanner = operands.scanner
    call = re.match(r"\w+\s*\((.*)\)", scanner.text[scanner.at :].partition(";")[0], re.DOTALL)
    _, *pieces = _ARGUMENT.split(call[1] if call else "")
    given = {name: value.strip(", \t\r\n") for name, value in zip(pieces[::2], pieces[1::2], strict=True)}
    collection = given.get("lookup_dataset", "collection").strip("\"'")
    name = "kv_" + re.sub(r"\W", "_", collection, flags=re.ASCII)
    options: dict[str, object] = {
        "type": "splunk_kv",
        "url": "https://splunk.example:8089",
        "token": "${SPLUNK_TOKEN}",
    }
    options["collection"] = collection
    if "predicate" in given:
        options |= {"predicate": given["predicate"], "dialect": "spl2"}
    options["mode"] = given.get("mode", "append").strip("\"'")
    for fields in ("lookup_fields", "event_fields"):
        options[fields] = re.findall(r"""[^][,"'\s][^][,"']*""", given.get(fields, ""))
    toml = [
        f"[transforms.to_{name}]",
        'type = "thru"',
        'inputs = ["INPUT"]',
        f'sink = "{name}"',
        f"[sinks.{name}]",
    ]
    toml += [f"{option} = {json.dumps(value, ensure_ascii=False)}" for option, value in options.items()]
    *earlier, mistake = scanner.error(
        "thru is a transform of its own; take it out of the program, and add this"
    ).mistakes
    raise BadProgram([*earlier, mistake._replace(excerpt=(*mistake.excerpt, *toml))])
