"""The kernel of the `kv` transform: from the tokenizer's pairs to an event's fields."""

cimport cython
from libc.stdint cimport SIZE_MAX, uint32_t
from libc.string cimport memcmp

from logferry_native.core.key_tree cimport KeyTree, Walk, begin_walk, index_fields
from logferry_native.core.keys cimport add_key, find_key, name_of, next_key
from logferry_native.core.memory cimport Arena, Buffer, Scratch, Slice, append, append_byte, contents, keep
from logferry_native.core.rows cimport (
    BYTES, JSON_NULL, NESTED, TEXT, Field, Row, Rows, Store, Value, add_row, as_value,
    drop_row, end_row, fill_from, find_field, has_field, set_field, value_of,
)
from logferry_native.events.batch cimport Batch, derive, seal
from logferry_native.events.objects cimport key_for
from logferry_native.json.reader cimport FOUND, JsonReader, open_reader, read_next
from logferry_native.json.writer cimport write_object, write_value
from logferry_native.parse.kv.cef cimport CEF_HEADER_FIELDS, cut_cef_header
from logferry_native.parse.kv.edit cimport Editor
from logferry_native.parse.kv.fast_path cimport find_pair_stops, key_text_of, take_pairs_fast
from logferry_native.parse.kv.names cimport Names
from logferry_native.parse.kv.repeats cimport gather_repeats, note_repeat
from logferry_native.parse.kv.separators cimport monotonic_now
from logferry_native.parse.kv.tokenizer cimport CEF, Cursor, Tokenizer
from logferry_native.parse.merger cimport Merger, end_walk
from logferry_native.values.regex cimport BROKE, GAVE_UP, NO_MATCH, Match

import threading

cdef enum:
    MAX_DEPTH = 16
    # The copies of a prefix that comes from a field may add up to this many times the event's size.
    MAX_PREFIX_GROWTH = 16

cdef tuple CEF_HEADER = (
    "cefVersion", "deviceVendor", "deviceProduct", "deviceVersion", "deviceEventClassId", "name", "severity",
)


@cython.final
cdef class KvParser:
    cdef object lock
    cdef Tokenizer tokenizer
    cdef Merger merger
    cdef Editor key_editor, value_editor
    cdef Names included, excluded, prefix
    cdef Batch defaults, tags, cef_header
    cdef str source, target
    cdef bint keep_source, allow_empty, allow_duplicates, recursive, reshapes
    cdef double timeout
    cdef Scratch scratch, repeats, stop_bits, missing_defaults
    # While a call lasts:
    cdef Arena* arena
    cdef Rows* levels[MAX_DEPTH + 1]  # where the maps of `target` and of nested values are built
    cdef KeyTree tree
    cdef bint over_limit
    cdef size_t prefix_room
    cdef int source_key, target_key, unmatched_target_key, tags_key

    def __cinit__(
        self, Tokenizer tokenizer not None, *, str source not None="message", str target=None,
        bint keep_source=True, Editor key_editor=None, Editor value_editor=None, include_keys=(),
        exclude_keys=(), str prefix="", default_keys=None, bint allow_empty_values=True,
        bint allow_duplicate_values=True, bint recursive=False, double timeout=0,
        tag_on_timeout=(), tag_on_failure=(), Merger merger=None,
    ):
        self.lock, self.scratch, self.repeats, self.stop_bits = threading.Lock(), Scratch(), Scratch(), Scratch()
        self.tokenizer, self.key_editor, self.value_editor = tokenizer, key_editor, value_editor
        self.source, self.target, self.keep_source = source, target, keep_source
        self.included = Names(include_keys) if include_keys else None
        self.excluded = Names(exclude_keys) if exclude_keys else None
        self.prefix = Names([prefix]) if prefix else None
        self.reshapes = bool(key_editor or value_editor or include_keys or exclude_keys or prefix or recursive)
        self.allow_empty, self.allow_duplicates = allow_empty_values, allow_duplicate_values
        self.recursive, self.missing_defaults = recursive, Scratch()
        self.merger = merger or Merger(overwrite=True, time_field="")
        # Without a regex, parsing takes linear time and needs no timeout.
        self.timeout = timeout if tokenizer.has_regex else 0
        self.defaults = Batch([default_keys or {}])
        self.tags = Batch([{"timeout": list(tag_on_timeout), "failure": list(tag_on_failure)}])
        self.cef_header = Batch([dict.fromkeys([*CEF_HEADER, *(f"{name}_extracted" for name in CEF_HEADER)])])

    def parse(self, Batch batch not None):
        cdef Store parsed = derive(batch), unmatched = derive(batch)
        cdef size_t index
        with self.lock:
            levels = [Store() for _ in range(MAX_DEPTH + 1 if self.recursive else 1)]
            for depth, level in enumerate(levels):
                self.levels[depth] = &(<Store>level).rows
            for names in (self.included, self.excluded, self.prefix):
                if names is not None:
                    (<Names>names).bind(batch)
            self.source_key = batch.key_of(self.source)
            self.target_key = self.unmatched_target_key = -1
            if self.target is not None:
                self.target_key = key_for(&parsed.rows.keys, self.target)
                self.unmatched_target_key = key_for(&unmatched.rows.keys, self.target)
            self.tags_key = key_for(&unmatched.rows.keys, "tags")
            self.tree = KeyTree(batch.keys.count, -1 if self.keep_source else self.source_key)
            self.merger.bind(parsed, self.tree.dropped)
            self.arena = &parsed.rows.arena
            parsed.inherit(self.defaults.store)
            unmatched.inherit(self.defaults.store)
            with nogil:
                for index in range(batch.count):
                    self.parse_row(&batch.rows[index], &parsed.rows, &unmatched.rows)
        return seal(parsed), seal(unmatched)

    cdef inline int parse_row(self, const Row* row, Rows* parsed, Rows* unmatched) except -1 nogil:
        cdef const Field* source = find_field(row, self.source_key)
        cdef Rows* pairs = parsed if self.target_key < 0 else self.levels[0]
        cdef const char* at
        cdef Walk walk
        if not (source and source.kind <= BYTES and self.tokenizer.fast_path.applies and not self.reshapes):
            self.prepare_for(row)
            if source:
                self.parse_source(value_of(source), pairs)
            return self.emit_row(row, pairs, parsed, unmatched)
        at = source.data
        begin_walk(&walk, self.tree)
        find_pair_stops(&self.tokenizer.fast_path, &walk.stops, &self.stop_bits.buffer, value_of(source).text)
        take_pairs_fast(&self.tokenizer.fast_path, &at, at + source.size, self.tree, &walk, pairs)
        if at == source.data + source.size and parsed.field_count and not self.defaults.rows.count:
            return end_walk(self.merger, &walk, parsed, row)
        self.prepare_for(row)
        self.parse_rest(value_of(source).text, at, &walk, pairs)
        return self.emit_row(row, pairs, parsed, unmatched)

    cdef int parse_rest(self, Slice text, const char* at, Walk* walk, Rows* pairs) except -1 nogil:
        """Parse from `at`, where the fast path stopped.

        Go back to the fast path after each pair, if possible.
        """
        cdef Cursor cursor
        cdef Slice name
        cdef Value value
        cdef uint32_t count
        self.tokenizer.start(&cursor, self.arena, text)
        cursor.at = at
        index_fields(walk, pairs)
        while self.tokenizer.next_pair(&cursor, self.arena, &name, &value):
            count = pairs.field_count
            self.store(name, value, pairs, 0)
            if not walk.path:
                continue
            if pairs.field_count > count:
                self.tree.follow(
                    walk, pairs, pairs.fields[count].key, key_text_of(&self.tokenizer.fast_path, name, cursor.end)
                )
            if walk.path and not cursor.unclosed_until[0]:
                take_pairs_fast(&self.tokenizer.fast_path, &cursor.at, cursor.end, self.tree, walk, pairs)
                index_fields(walk, pairs)
        return self.gather(pairs, 0)

    cdef int emit_row(self, const Row* row, Rows* pairs, Rows* parsed, Rows* unmatched) except -1 nogil:
        """Send the event to `parsed` or `unmatched`. If parsing failed, add the failure or timeout tags."""
        cdef Match regex_failure
        regex_failure = BROKE if self.over_limit else max(self.tokenizer.fields.regex_failure, self.tokenizer.values.regex_failure)
        if regex_failure != NO_MATCH:
            drop_row(pairs)
            fill_from(unmatched, row, -1)
            self.add_tags(unmatched, row, value_of(&self.tags.rows.fields[0 if regex_failure == GAVE_UP else 1]).text)
            return end_row(unmatched, &row.meta)
        if pairs.field_count:
            return self.finish_row(row, parsed, self.target_key, True)
        if self.defaults.rows.count:
            return self.finish_row(row, unmatched, self.unmatched_target_key, False)
        return add_row(unmatched, row)

    cdef inline int prepare_for(self, const Row* row) except -1 nogil:
        self.over_limit = False
        self.repeats.buffer.size = 0
        self.tokenizer.fields.regex_failure = self.tokenizer.values.regex_failure = NO_MATCH
        if self.timeout:
            self.tokenizer.fields.deadline = self.tokenizer.values.deadline = monotonic_now() + self.timeout
        if self.included is not None:
            self.included.expand(row)
        if self.excluded is not None:
            self.excluded.expand(row)
        if self.prefix is not None:
            self.prefix.expand(row)
            self.prefix_room = MAX_PREFIX_GROWTH * <size_t>row.size if self.prefix.part_count else SIZE_MAX
        return 0

    cdef inline int finish_row(self, const Row* row, Rows* out, int target, bint is_parsed) except -1 nogil:
        cdef Rows* pairs = out if target < 0 else self.levels[0]
        cdef Buffer* missing = &self.missing_defaults.buffer
        cdef const Field* defaults
        cdef Field default
        cdef uint32_t index
        cdef Value nested
        missing.size = 0
        for index in range(self.defaults.rows.count):
            default = self.defaults.rows.fields[index]
            default.key = add_key(&pairs.keys, name_of(self.defaults.keys, default.key))
            if not has_field(pairs, default.key):
                append(missing, &default, sizeof(Field))
        if is_parsed and target < 0:  # The config names the defaults, so the merger has no say in them.
            self.merger.merge(out, row)
        defaults = <const Field*>missing.data
        for index in range(missing.size // sizeof(Field)):
            set_field(pairs, defaults[index].key, value_of(&defaults[index]))
        if target >= 0:
            self.take_map(pairs, &out.arena, &nested)
            if is_parsed:
                self.merger.merge_map(out, row, target, nested)
            else:
                set_field(out, target, nested)
        if not is_parsed:
            fill_from(out, row, -1)
        return end_row(out, &row.meta)

    cdef int take_map(self, Rows* pairs, Arena* arena, Value* value) except -1 nogil:
        """Turn the row under construction into one nested value."""
        self.scratch.buffer.size = 0
        write_object(&self.scratch.buffer, &pairs.keys, pairs.fields, pairs.field_count)
        drop_row(pairs)
        value[0] = as_value(contents(&self.scratch.buffer), NESTED)
        return keep(arena, &value.text)

    cdef int add_tags(self, Rows* out, const Row* row, Slice tags) except -1 nogil:
        """Add a JSON array's members to the event's `tags`."""
        cdef Buffer* joined = &self.scratch.buffer
        cdef const Field* old = find_field(row, self.tags_key)
        if tags.size == 2:
            return 0
        joined.size = 0
        if old and old.kind == NESTED and old.data[0] == c'[':
            append(joined, old.data, old.size - 1)
        else:
            append_byte(joined, c'[')
            if old and old.kind != JSON_NULL:
                write_value(joined, value_of(old))
        if joined.size > 1:
            append_byte(joined, c',')
        append(joined, tags.data + 1, tags.size - 1)
        tags = contents(joined)
        keep(&out.arena, &tags)
        return set_field(out, self.tags_key, as_value(tags, NESTED))

    cdef inline int parse_source(self, Value source, Rows* pairs) except -1 nogil:
        cdef JsonReader reader
        cdef Value element
        if source.kind == TEXT or source.kind == BYTES:
            self.parse_text(source.text, pairs, 0)
        elif source.kind == NESTED and open_reader(&reader, source.text, c'['):
            reader.arena, reader.scratch = self.arena, &self.scratch.buffer
            while read_next(&reader, NULL, &element) == FOUND:
                if element.kind == TEXT:
                    self.parse_text(element.text, pairs, 0)
        return self.gather(pairs, 0)

    cdef inline int gather(self, Rows* pairs, size_t since) except -1 nogil:
        if self.repeats.buffer.size > since:
            gather_repeats(&self.repeats.buffer, since, pairs, not self.allow_duplicates, &self.scratch.buffer)
        return 0

    cdef int parse_text(self, Slice text, Rows* pairs, int depth) except -1 nogil:
        cdef Slice[CEF_HEADER_FIELDS] header
        cdef Cursor cursor
        cdef Slice key
        cdef Value value
        cdef int index, header_count = cut_cef_header(self.arena, &text, header) if self.tokenizer.dialect == CEF else 0
        for index in range(header_count):
            self.store(name_of(self.cef_header.keys, index), as_value(header[index], TEXT), pairs, depth)
        self.tokenizer.start(&cursor, self.arena, text)
        while self.tokenizer.next_pair(&cursor, self.arena, &key, &value):
            index = find_key(self.cef_header.keys, key) if header_count else -1
            if 0 <= index < header_count:  # The extension repeats a field of the header, which keeps its name.
                if value.text.size == header[index].size and not memcmp(value.text.data, header[index].data, value.text.size):
                    continue
                key = name_of(self.cef_header.keys, CEF_HEADER_FIELDS + index)
            self.store(key, value, pairs, depth)
        return 0

    cdef inline int store(self, Slice name, Value value, Rows* pairs, int depth) except -1 nogil:
        cdef uint32_t key
        if not value.text.size and not self.allow_empty:
            return 0
        if self.reshapes and not self.reshape(&name, &value, depth):
            return 0
        key = next_key(&pairs.keys, name)
        if has_field(pairs, key):
            return note_repeat(&self.repeats.buffer, pairs, key, value)
        return set_field(pairs, key, value)

    cdef bint reshape(self, Slice* name, Value* value, int depth) except -1 nogil:
        """Apply the options in Logstash's order. False drops the pair."""
        cdef Buffer* prefixed = &self.scratch.buffer
        if self.key_editor is not None:
            self.key_editor.edit(self.arena, name)
        if not name.size or self.over_limit:
            return False
        if self.included is not None and not self.included.holds(name[0]):
            return False
        if self.excluded is not None and self.excluded.holds(name[0]):
            return False
        if value.kind == TEXT:
            if self.value_editor is not None:
                self.value_editor.edit(self.arena, &value.text)
            if self.recursive:
                self.parse_nested(value, depth + 1)
        if self.prefix is not None:  # This comes last, since parse_nested uses the same scratch buffer.
            if self.prefix.only().size > self.prefix_room:
                self.over_limit = True
                return False
            self.prefix_room -= self.prefix.only().size
            prefixed.size = 0
            append(prefixed, self.prefix.only().data, self.prefix.only().size)
            append(prefixed, name.data, name.size)
            name[0] = contents(prefixed)
        return True

    cdef int parse_nested(self, Value* value, int depth) except -1 nogil:
        cdef size_t since = self.repeats.buffer.size
        cdef Rows* pairs
        if not self.tokenizer.has_value_separator(self.arena, value.text):
            return 0
        if depth > MAX_DEPTH:
            self.over_limit = True
            return 0
        pairs = self.levels[depth]
        self.parse_text(value.text, pairs, depth)
        self.gather(pairs, since)
        return self.take_map(pairs, self.arena, value) if pairs.field_count else 0
