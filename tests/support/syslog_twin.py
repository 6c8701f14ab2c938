"""The slow twin of the syslog header kernel's choice of host, tag and Cisco's fields. It takes ASCII."""

import re

LEVEL = r"(?i:trace|debug|info|notice|warn|warning|err|error|severe|crit|critical|alert|fatal|emerg)"
ENDS_WITH_LEVEL = rf"(?:[A-Za-z]*\.)?{LEVEL}"
CEF = r"(?:CEF|LEEF): *\d"
MNEMONIC = r"%([\w-]*-\d-[\w-]*)"
CAPITALISED = r"[A-Z][a-z-]*"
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


def is_numbered(word):
    return word.count(".") >= 3 or ":" in word if word[0].isdigit() else bool(re.search(r"[\d:]", word))


def tag_of_host(host, text):
    word, _, rest = text.partition(" ")
    if re.fullmatch(CAPITALISED, host):
        found = not host.endswith("ing") and tag(text)
        return found if found and (found["pid"] or word.startswith("kernel:")) else None
    if re.fullmatch(f"{LEVEL}:", word):
        return is_numbered(host) and tag(text)
    if text.startswith(": "):
        return {"message": text[2:]}
    if re.fullmatch(ENDS_WITH_LEVEL, word):
        later = word[0].islower() and tag(rest)
        return later and (later["pid"] or "." in word) and {"message": text}
    return tag(text) or ((word[:1].isupper() or is_numbered(host)) and spaced_tag(text))


def device_format(host, text, time):
    start = text.lstrip(" ")
    if re.match(f": {MNEMONIC}", text):
        return {"message": text[2:]}
    return (
        (start[:1].isdigit() and cisco(start, time))
        or re.match(f"{CEF}|{MNEMONIC}|%%|MSWinEventLog|last message repeated ", start)
        or (start.startswith('{"') and is_numbered(host))
    ) and {"message": text}


def is_likely_host(word, rest):
    has_level = re.match(f"{LEVEL}(?![A-Za-z])", rest)
    if is_numbered(word):
        return not (has_level and "." in word and word[0].isalpha())
    is_name = "-" in word and word[0].isalpha() and not re.fullmatch(CAPITALISED, word)
    return is_name and not has_level and not rest[:1].islower()


def mnemonic(text):
    if zone := re.match("[A-Z]{2,5}: *", text):
        text = text[zone.end() :]
        text = (tag(text) or {"message": text})["message"]
    return found[1] if (found := re.match(MNEMONIC, text)) else ""


def host_and_tag(text, time, zones):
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
        if found := tag_of_host(word, rest) or device_format(word, rest, time):
            return {"host": word, **found}
        if is_likely_host(word, rest.lstrip(" ")):
            return {"host": word, "message": text}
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
    fields |= (has_time and "location" in fields and not mnemonic(text) and tag(text)) or {"message": text}
    is_counted = "counter" in fields or has_colon or fields.get("clock_unsynced", False)
    return fields if is_counted + has_time + bool(mnemonic(fields["message"])) >= 2 else None


def parse(text, time, zones):
    """The fields but `timestamp` of a message that is not RFC 5424. `time` is a pattern for its times."""
    start = text.lstrip(" ")
    if found := re.match(rf"{time}(:| : )?[ \t]?", start):
        rest = start[found.end() :]
        if mnemonic(rest):
            fields = {"message": rest}
        else:
            fields = (tag(rest) or {"message": rest}) if found[1] else host_and_tag(rest, time, zones)
    else:
        fields = cisco(start, time) or (not re.match(f"{LEVEL}:", text) and tag(text)) or {"message": text}
    fields["msgid"] = mnemonic(fields["message"])
    return {name: value for name, value in fields.items() if value or name == "message"}
