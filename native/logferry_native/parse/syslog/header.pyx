"""Syslog headers: RFC 5424, RFC 3164 as senders really write it, and Cisco's. A word in doubt stays in the message."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from logferry_native.core.memory cimport between
from logferry_native.core.scan cimport find_byte, find_either
from logferry_native.core.text cimport is_digit
from logferry_native.parse.syslog.times cimport YEAR, take_epoch
from logferry_native.parse.syslog.words cimport (
    after, byte_at, count_digits, count_letters, count_of, ends_with_level, first, first_word, is_capitalised, is_host,
    is_level, is_lower, is_nil, is_number, is_numbered_name, is_program, is_upper, mnemonic_of, starts_cef_or_leef,
    starts_with, take_spaces, take_text, take_word,
)

cdef enum:
    MOST_TAG_WORDS = 5
    MOST_LOWERCASE_TAG_WORDS = 3
    MOST_CISCO_PREFIXES = 5
    SECONDS_PER_DAY = 86400


cdef int take_priority(Slice* rest) noexcept:
    """Read `<13>`, or return -1."""
    cdef size_t at = 1
    cdef int priority = 0
    if byte_at(rest[0], 0) != c'<':
        return -1
    while at < 4 and is_digit(byte_at(rest[0], at)):
        priority = 10 * priority + rest.data[at] - c'0'
        at += 1
    if at == 1 or byte_at(rest[0], at) != c'>' or priority >= 192:
        return -1
    rest[0] = after(rest[0], at + 1)
    return priority


cdef int read_header(Slice text, TimeReader times, Arena* arena, Header* header) except -1:
    """Read what follows the priority. With no header there, `header.rest` is all of `text`."""
    cdef Slice rest = text
    memset(header, 0, sizeof(Header))
    take_spaces(&rest)
    if not (read_5424(rest, times, arena, header) or read_3164(rest, times, arena, header)):
        if not read_cisco(rest, times, arena, header):
            memset(header, 0, sizeof(Header))
            header.rest = text
            # With no time before it, `ERROR:` is a level.
            if not is_level(first(text, count_letters(text))) or byte_at(text, count_letters(text)) != c':':
                take_tag(&header.rest, header)
    if not header.parts[<int>MSGID].size and not header.expects_structured_data:
        header.parts[<int>MSGID] = find_mnemonic(header.rest)
    return 0


cdef bint read_5424(Slice rest, TimeReader times, Arena* arena, Header* header) except -1:
    cdef Slice[4] words
    cdef Slice start
    cdef int index, count = 0
    if not take_text(&rest, b"1 "):
        return False
    if not take_text(&rest, b"- "):
        if not times.take(&rest, arena, &header.parts[<int>TIMESTAMP]):
            return read_meraki(rest, arena, header)
        take_time_end(&rest)
    header.rest = start = rest
    while count < 4 and not starts_cef_or_leef(rest):
        words[count] = take_word(&rest)
        if not words[count].size:
            break
        count += 1
    # Some senders stop the header early, and the message's first words must not pass for the rest of it.
    if count == 4 and (is_nil(words[3]) or is_nil(first_word(rest)) or starts_structured_data(rest)):
        header.expects_structured_data = True
    elif count >= 3 and (is_nil(words[2]) or is_number(words[2])) and is_program(words[1]) and (
        is_nil(words[0]) or is_host(words[0])
    ):
        count = 3
    elif header.parts[<int>TIMESTAMP].size:
        count = 0
        take_host_and_tag(&header.rest, times, arena, header)
    else:
        return False
    for index in range(count):
        if not is_nil(words[index]):
            header.parts[<int>HOST + index] = words[index]
    if count:
        header.rest = after(start, words[count - 1].data + words[count - 1].size + 1 - start.data)
    header.is_5424 = True
    return True


cdef inline bint starts_structured_data(Slice text) noexcept:
    """Whether the text starts like `[id@` or `[id name=`, and not like `[ERROR]`."""
    cdef const char* end = text.data + text.size
    if not starts_with(text, b"["):
        return False
    end = find_byte(text.data, end, c']')
    return find_either(text.data, end, c'@', c'=') < end or find_byte(text.data, end, c'"') < end


cdef bint read_meraki(Slice rest, Arena* arena, Header* header) except -1:
    if not take_epoch(&rest, arena, &header.parts[<int>TIMESTAMP]):
        return False
    if is_host(first_word(rest)) and first_word(rest).size < rest.size:
        header.parts[<int>HOST] = take_word(&rest)
    header.rest = rest
    return True


cdef bint read_3164(Slice text, TimeReader times, Arena* arena, Header* header) except -1:
    cdef Header plain
    cdef int64_t seconds
    cdef int doubts
    header.rest = text
    if not times.take(&header.rest, arena, &header.parts[<int>TIMESTAMP]):
        return False
    seconds, doubts = times.seconds, times.doubts
    if read_after_time(times, arena, header) or not doubts:
        return True
    # No header follows, so `2020` or `+03` starts the message, unless it is the year that the date has anyway.
    memset(&plain, 0, sizeof(Header))
    plain.rest = text
    if times.take(&plain.rest, arena, &plain.parts[<int>TIMESTAMP], False):
        if doubts != YEAR or abs(times.seconds - seconds) > 2 * SECONDS_PER_DAY:
            read_after_time(times, arena, &plain)
            header[0] = plain
    return True


cdef bint read_after_time(TimeReader times, Arena* arena, Header* header) except -1:
    """Read the host and tag from `header.rest`. Returns whether what follows the time is surely a header's."""
    cdef bint has_colon = take_time_end(&header.rest)
    if find_mnemonic(header.rest).size:
        return True
    if has_colon:
        take_tag(&header.rest, header)
        return False
    return take_host_and_tag(&header.rest, times, arena, header)


cdef inline bint take_time_end(Slice* rest) noexcept:
    """Pass what separates a time from the next word. Returns whether that has a colon, after which no host comes."""
    cdef bint has_colon = take_text(rest, b":") or take_text(rest, b" : ")
    take_text(rest, b" ") or take_text(rest, b"\t")
    return has_colon


cdef bint take_host_and_tag(Slice* text, TimeReader times, Arena* arena, Header* header) except -1:
    """Returns whether the host is sure. One that is only a guess is set too, but stays in `text`."""
    cdef Slice rest = text[0], word
    take_spaces(&rest)
    if take_tag(&rest, header) or take_forwarded_host(&rest, header):
        text[0] = rest
        return header.parts[<int>HOST].size > 0
    word = between(rest.data, find_either(rest.data, rest.data + rest.size, c' ', c'\t'))
    rest = after(rest, word.size + 1)
    if is_nil(word) or (word.size == 6 and starts_with(word, b"(none)")):
        if not take_tag(&rest, header):
            return False
        text[0] = rest
        return True
    if not rest.size or not is_host(word) or starts_cef_or_leef(text[0]) or times.is_zone(word):
        return False
    if take_tag_of_host(word, &rest, header) or starts_device_format(word, &rest, times, arena):
        header.parts[<int>HOST], text[0] = word, rest
        return True
    if is_likely_host(word, rest):
        header.parts[<int>HOST] = word
    return False


cdef bint take_tag_of_host(Slice host, Slice* text, Header* header) noexcept:
    """Read the tag that shows the word before it to be a host. The plainer that word, the plainer the tag must be."""
    cdef Slice rest = text[0], word = first_word(rest)
    cdef Header later
    if is_capitalised(host):  # It may start a sentence, as in `Login failed: ...` and `Starting worker[3]: ...`.
        if host.size >= 3 and starts_with(after(host, host.size - 3), b"ing"):
            return False
        memset(&later, 0, sizeof(later))
        return (
            take_tag(&rest, &later) and (later.parts[<int>PID].size > 0 or starts_with(word, b"kernel:"))
            and take_tag(text, header)
        )
    if word.size and word.data[word.size - 1] == c':' and is_level(first(word, word.size - 1)):
        return is_numbered_name(host) and take_tag(text, header)
    if take_tag(text, header) or take_text(text, b": "):
        return True
    if ends_with_level(word):  # BusyBox's `daemon.info ntpd:` and F5's `info tmm[7]:` stay in the message.
        take_word(&rest)
        return is_lower(word.data[0]) and take_tag(&rest, &later) and (
            later.parts[<int>PID].size > 0 or not is_level(word)
        )
    return (is_upper(byte_at(word, 0)) or is_numbered_name(host)) and take_spaced_tag(text, header)


cdef bint starts_device_format(Slice host, Slice* text, TimeReader times, Arena* arena) except -1:
    """Whether what follows the word is no part of a sentence. It passes the colon that ASA puts before a mnemonic."""
    cdef Slice rest = text[0]
    cdef Header relayed
    if take_text(&rest, b": ") and mnemonic_of(rest).size:
        text[0] = rest
        return True
    rest = text[0]
    take_spaces(&rest)
    if count_digits(rest):  # A relay put its header before Cisco's.
        memset(&relayed, 0, sizeof(Header))
        return read_cisco(rest, times, arena, &relayed)
    return (
        starts_cef_or_leef(rest) or mnemonic_of(rest).size > 0 or starts_with(rest, b"%%")
        or starts_with(rest, b"MSWinEventLog") or starts_with(rest, b"last message repeated ")
        or (starts_with(rest, b'{"') and is_numbered_name(host))
    )


cdef bint is_likely_host(Slice word, Slice rest) noexcept:
    """Guess from its spelling whether a word is a host's name, and not a logger's or the first of a sentence."""
    cdef bint has_dot = count_of(word, c'.', c'.') > 0, has_level
    take_spaces(&rest)
    has_level = is_level(first(rest, count_letters(rest)))
    if is_numbered_name(word):
        return not (has_dot and has_level and count_letters(word))
    return (
        count_of(word, c'-', c'-') > 0 and count_letters(word) > 0 and not is_capitalised(word)
        and not has_level and not is_lower(byte_at(rest, 0))
    )


cdef Slice find_mnemonic(Slice text) noexcept:
    """The mnemonic at the start, or after an unknown zone such as `MEZ:` and the tag that IOS XR puts next."""
    cdef size_t letters = count_letters(text)
    cdef Header skipped
    if 2 <= letters <= 5 and byte_at(text, letters) == c':' and count_of(first(text, letters), c'A', c'Z') == letters:
        text = after(text, letters + 1)
        take_spaces(&text)
        take_tag(&text, &skipped)
    return mnemonic_of(text)


cdef bint take_forwarded_host(Slice* text, Header* header) noexcept:
    """Read AIX's `Message forwarded from HOST:` or `From HOST:`, and the tag after it."""
    cdef Slice rest = text[0], word
    cdef bint is_short = take_text(&rest, b"From ")
    if not (is_short or take_text(&rest, b"Message forwarded from ")):
        return False
    word = take_word(&rest)
    if not word.size or word.data[word.size - 1] != c':' or not is_host(first(word, word.size - 1)):
        return False
    if not take_tag(&rest, header) and is_short:
        return False
    header.parts[<int>HOST], text[0] = first(word, word.size - 1), rest
    return True


cdef bint take_tag(Slice* text, Header* header) noexcept:
    """Read `app:` or `app[pid]:`, if the next word is one of those. After a pid, the space may be missing."""
    cdef Slice word = first_word(text[0]), app, pid
    cdef const char* end = word.data + word.size
    if word.size < 2 or find_byte(word.data, end, c':') == end:
        return False
    app = between(word.data, find_byte(word.data, end, c'['))
    pid = after(word, app.size + 1)
    if count_digits(pid) and starts_with(after(pid, count_digits(pid)), b"]:"):
        pid.size = count_digits(pid)
        end = pid.data + pid.size + 2
    elif end[-1] != c':' or end[-2] == c':' or starts_cef_or_leef(text[0]):
        return False
    elif end[-2] == c']' and pid.size >= 2:
        pid.size -= 2
    else:
        app, pid.size = first(word, word.size - 1), 0
    if not is_program(between(word.data, end)) or is_number(app):
        return False
    header.parts[<int>APP], header.parts[<int>PID] = app, pid
    text[0] = after(text[0], end - text.data)
    take_text(text, b" ")
    return True


cdef bint take_spaced_tag(Slice* text, Header* header) noexcept:
    """Read `Backup Agent[42]:`. With no pid, such words are as likely to start a sentence."""
    cdef Slice rest = text[0], word
    cdef Header last
    cdef bint has_lowercase = False
    cdef int count
    for count in range(2, MOST_TAG_WORDS + 1):
        word = take_word(&rest)
        if not is_host(word) or not count_letters(word) or ends_with_level(word):
            return False
        has_lowercase |= is_lower(word.data[0])
        if has_lowercase and count > MOST_LOWERCASE_TAG_WORDS:
            return False
        if take_tag(&rest, &last):
            if not is_number(last.parts[<int>PID]):
                return False
            header.parts[<int>APP] = between(text.data, last.parts[<int>APP].data + last.parts[<int>APP].size)
            header.parts[<int>PID], text[0] = last.parts[<int>PID], rest
            return True
    return False


cdef bint is_uptime(Slice word) noexcept:
    """Whether the word is like `00:04:10`, `3d04h` or `1y2w`."""
    cdef size_t digits = count_digits(word)
    cdef char unit = byte_at(word, digits)
    word = after(word, digits + 1)
    if not digits or not count_digits(word):
        return False
    if unit == c':':
        return count_digits(word) == 2 and byte_at(word, 2) == c':' and count_digits(after(word, 3)) == 2 and (
            word.size == 5 or (word.data[5] == c'.' and is_number(after(word, 6)))
        )
    return unit in b"ywd" and count_digits(word) == word.size - 1 and word.data[word.size - 1] in b"wdh"


cdef bint read_cisco(Slice rest, TimeReader times, Arena* arena, Header* header) except -1:
    """Read `counter: origin: sequence: *time: %MNEMONIC`, where every part is optional.

    Any text can start with words and colons, so it takes two of a counter, a time and a mnemonic to be such a header.
    """
    cdef Slice word, marked
    cdef Part part
    cdef bint has_time = False, is_marked, has_lone_colon = take_text(&rest, b":")
    for _ in range(MOST_CISCO_PREFIXES + 1):
        take_spaces(&rest)
        marked = rest
        is_marked = take_text(&marked, b"*") or take_text(&marked, b".")
        if times.take(&marked, arena, &header.parts[<int>TIMESTAMP]):
            has_time, header.is_clock_unsynced, rest = True, is_marked, marked
            take_time_end(&rest)
            break
        if mnemonic_of(rest).size:
            break
        word = first_word(rest)
        marked = between(word.data, find_byte(word.data, word.data + word.size, c':'))
        if marked.size < word.size and is_location(marked):
            part, word = LOCATION, marked
        elif word.size > 1 and word.data[word.size - 1] == c':':
            word.size -= 1
            if is_number(word):
                part = SEQUENCE if header.parts[<int>COUNTER].size or header.parts[<int>HOST].size else COUNTER
            else:
                part = UPTIME if is_uptime(word) else HOST
                if take_text(&word, b"*"):  # A wireless controller names its task.
                    part, rest = APP, after(rest, 1)
        else:  # ASA and IOS XR put a space after the host.
            marked, part = after(rest, word.size + 1), HOST
            if take_text(&marked, b": "):
                has_lone_colon, rest = True, after(rest, 1)
            elif not is_location(first_word(marked)):
                return False
        if header.parts[<int>part].size or (part == HOST and not is_host(word)):
            return False
        header.parts[<int>part], rest = word, after(rest, word.size + 1)
        if part == UPTIME:
            has_time = True
            take_spaces(&rest)
            break
    marked = rest
    if has_time and header.parts[<int>LOCATION].size and not find_mnemonic(rest).size and take_tag(&marked, header):
        rest = marked
    header.rest = rest
    # A lone colon stands for the counter, and so does a mark on the time.
    return (
        (header.parts[<int>COUNTER].size > 0 or has_lone_colon or header.is_clock_unsynced) + has_time
        + (find_mnemonic(rest).size > 0)
    ) >= 2


cdef inline bint is_location(Slice word) noexcept:
    """Whether the word starts like `RP/0/RSP0/CPU0`, the card that an IOS XR message is from."""
    return count_letters(word) == 2 and byte_at(word, 2) == c'/' and is_digit(byte_at(word, 3))
