"""The slow twin of the syslog header kernel's choice of host, tag and Cisco's fields. It takes ASCII."""

import re

LEVEL = r"(?i:trace|debug|info|notice|warn|warning|err|error|severe|crit|critical|alert|fatal|emerg)"
ENDS_WITH_LEVEL = rf"(?:[A-Za-z]*\.)?{LEVEL}"
CEF = r"(?:CEF|LEEF): *\d"
MNEMONIC = r"%([\w-]*-\d-[\w-]*)"
UPTIME = r"\d+:\d\d:\d\d(?:\.\d+)?|\d+[ywd]\d+[wdh]"
LOCATION = r"[A-Za-z]{2}/\d"
PROGRAM = r"(?![%\[])[^\0-\x1f\"'={},|]{1,255}"


def is_host(word):
    word = word[1:-1] if re.fullmatch(r"\[.*:.*\]", word) else word
    if not re.fullmatch(r"[\w:][\w.@/%:-]{0,254}", word) or re.fullmatch(LEVEL, word):
        return False
    return ":" not in word or (word.index(":") <= 4 and ("::" in word or word.count(":") >= 5))


def tag(text):
    found = (
        re.match(r"([^ \[]*)\[(\d+)\]:", text)
        or re.match(r"([^ \[]*)\[([^ ]*)\]:(?= |\Z)", text)
        or re.match(r"([^ ]*[^ :])():(?= |\Z)", text)
    )
    if not found or not re.fullmatch(PROGRAM, found[0]) or found[1].isdigit():
        return None
    if re.match(CEF, text) and not found[2].isdigit():
        return None
    return {"app": found[1], "pid": found[2], "message": text[found.end() :].removeprefix(" ")}


def spaced_tag(text):
    words = text.split(" ")
    for count in range(1, min(5, len(words))):
        word = words[count - 1]
        if not (is_host(word) and word[0].isalpha()) or re.fullmatch(ENDS_WITH_LEVEL, word):
            return None
        if count > 2 and any(each[0].islower() for each in words[:count]):
            return None
        if last := tag(" ".join(words[count:])):
            return last | {"app": " ".join([*words[:count], last["app"]])} if last["pid"].isdigit() else None
    return None


def stands_as_host(word, rest):
    following = rest.split(" ")[0]
    if re.match(rf"{CEF}|%|last message repeated ", rest):
        return True
    if re.fullmatch(r"\d+|[A-Za-z]+\.", word):
        return False
    if not word.isalpha() or re.fullmatch(r"\d+:", following):
        return True
    if re.match(r"[A-Z](?![A-Z])", word):
        return False
    return re.search(r"(?s)[{=\[\t|]|,.", following) or (
        word[0].islower() and re.match(rf"[A-Z]|{ENDS_WITH_LEVEL}\Z", following)
    )


def host_and_tag(text, zones):
    """The fields of what follows the time in an RFC 3164 header."""
    start = text.lstrip(" ")
    if found := tag(start):
        return found
    if (aix := re.match(r"(From|Message forwarded from) ([^ ]*):(?: |\Z)", start)) and is_host(aix[2]):
        rest = start[aix.end() :]
        if tag(rest) or aix[1] != "From":
            return {"host": aix[2], **(tag(rest) or {"message": rest})}
    word, rest = [*re.split("[ \t]", start, maxsplit=1), ""][:2]
    if word in ("-", "(none)"):
        return tag(rest) or {"message": text}
    if rest and is_host(word) and not re.match(CEF, start) and word not in zones:
        if found := tag(rest) or spaced_tag(rest):
            return {"host": word, **found}
        if rest.startswith(": ") or stands_as_host(word, rest.lstrip(" ")):
            return {"host": word, "message": rest.removeprefix(": ")}
    return {"message": text}


def cisco(text, time):
    fields, has_colon, has_time = {}, text.startswith(":"), False
    text = text.removeprefix(":")
    for _ in range(6):
        text = text.lstrip(" ")
        word, _, rest = text.partition(" ")
        if found := re.match(rf"([*.]?){time}(?::| : )?[ \t]?", text):
            fields["clock_unsynced"], has_time, text = bool(found[1]), True, text[found.end() :]
            break
        if re.match(MNEMONIC, text):
            break
        if re.match(LOCATION, word) and ":" in word:
            name, (word, _, rest) = "location", text.partition(":")
        elif len(word) > 1 and word.endswith(":"):
            word, rest = word[:-1], text[len(word) :]
            if word.isdigit():
                name = "sequence" if fields.keys() & {"counter", "host"} else "counter"
            elif word.startswith("*"):
                name, word = "app", word[1:]
            else:
                name = "uptime" if re.fullmatch(UPTIME, word) else "host"
        elif rest.startswith(": ") or re.match(LOCATION, rest):
            name, has_colon, rest = "host", has_colon or rest[0] == ":", rest.removeprefix(":")
        else:
            return None
        if fields.get(name) or (name == "host" and not is_host(word)):
            return None
        fields[name], text = word, rest
        if name == "uptime":
            has_time, text = True, text.lstrip(" ")
            break
    fields |= (has_time and "location" in fields and tag(text)) or {"message": text}
    is_counted = "counter" in fields or has_colon or fields.get("clock_unsynced", False)
    return fields if is_counted + has_time + bool(re.match(MNEMONIC, fields["message"])) >= 2 else None


def parse(text, time, zones):
    """The fields but `timestamp` of a message that is not RFC 5424. `time` is a pattern for its times."""
    start = text.lstrip(" ")
    if found := re.match(rf"{time}(:| : )?[ \t]?", start):
        rest = start[found.end() :]
        fields = (tag(rest) or {"message": rest}) if found[1] else host_and_tag(rest, zones)
    else:
        fields = cisco(start, time) or (not re.match(f"{LEVEL}:", text) and tag(text)) or {"message": text}
    if mnemonic := re.match(MNEMONIC, fields["message"]):
        fields["msgid"] = mnemonic[1]
    return {name: value for name, value in fields.items() if value or name == "message"}
