import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

import logferry
from logferry import Option, ParserTransform, Problem, kernels

Case = Literal["lowercase", "uppercase", "capitalize"]
_CHAR_SET_OPTIONS = (
    "field_split",
    "value_split",
    "trim_key",
    "trim_value",
    "remove_char_key",
    "remove_char_value",
)
_REGEX_OPTIONS = ("field_split_pattern", "value_split_pattern")
_SEPARATOR_OPTIONS = ("field_split", "value_split", *_REGEX_OPTIONS)


class Kv(ParserTransform, name="kv"):
    """Parse a field into key-value pairs. Events with no pairs go to the `unmatched` output."""

    format: Annotated[
        Literal["logfmt", "logstash", "query", "cef"],
        Option(
            "The syntax. It sets the rules for quotes and escapes, and the defaults of the other options.",
            important=True,
        ),
    ] = "logfmt"
    pattern: Annotated[
        str | None, Option("Both separators, written as a Tremor pattern such as `%{key}=%{val}&`.")
    ] = None
    field_split: Annotated[str | None, Option("The set of characters that separate pairs.")] = None
    field_split_pattern: Annotated[
        str | None, Option("A regex to use instead of `field_split`.", syntax="regex")
    ] = None
    value_split: Annotated[
        str | None, Option("The set of characters that separate a key from its value.")
    ] = None
    value_split_pattern: Annotated[
        str | None, Option("A regex to use instead of `value_split`.", syntax="regex")
    ] = None
    whitespace: Annotated[
        Literal["strict", "lenient"] | None,
        Option(
            "`lenient` skips spaces around the separator between key and value. Default: `strict`, or "
            '`lenient` with `format = "logstash"`.'
        ),
    ] = None
    include_brackets: Annotated[
        bool | None,
        Option(
            'Treat `()`, `[]` and `<>` as quotes. Default: `false`, or `true` with `format = "logstash"`.'
        ),
    ] = None
    allow_empty_values: Annotated[
        bool | None,
        Option('Keep pairs whose value is empty. Default: `true`, or `false` with `format = "logstash"`.'),
    ] = None
    allow_duplicate_values: Annotated[
        bool, Option("Keep duplicate pairs. `false` drops a value that the same key already has.")
    ] = True
    bare_keys: Annotated[bool, Option("Turn a key with no value into a field set to `true`.")] = False
    trim_key: Annotated[str | None, Option("The set of characters to strip from both ends of keys.")] = None
    trim_value: Annotated[str | None, Option("The set of characters to strip from both ends of values.")] = (
        None
    )
    remove_char_key: Annotated[str | None, Option("The set of characters to remove from keys.")] = None
    remove_char_value: Annotated[str | None, Option("The set of characters to remove from values.")] = None
    transform_key: Annotated[Case | None, Option("Change the case of keys.")] = None
    transform_value: Annotated[Case | None, Option("Change the case of values.")] = None
    include_keys: Annotated[
        tuple[str, ...], Option("Keep only these keys. `%{field}` is replaced by that field's value.")
    ] = ()
    exclude_keys: Annotated[
        tuple[str, ...], Option("Drop these keys. `%{field}` is replaced by that field's value.")
    ] = ()
    prefix: Annotated[
        str, Option("A prefix for every key. `%{field}` is replaced by that field's value.")
    ] = ""
    default_keys: Annotated[
        dict[str, Any] | None, Option("Default values for keys that are missing from the line.")
    ] = None
    recursive: Annotated[bool, Option("Also parse values that contain pairs, up to 16 levels deep.")] = False
    timeout_millis: Annotated[
        int, Option("The timeout for regex separators on one event, in milliseconds. 0 disables it.", min=0)
    ] = 30_000
    tag_on_timeout: Annotated[str, Option("The tag added to `tags` when a regex times out.")] = (
        "_kv_filter_timeout"
    )
    tag_on_failure: Annotated[
        tuple[str, ...],
        Option("The tags added to `tags` when values nest too deeply, or a regex runs out of stack."),
    ] = ("_kv_filter_error",)

    stateless = True

    def check(self) -> Iterator[Problem]:
        yield from super().check()
        problems = list(self._check_each_option())
        yield from problems
        if not problems and self.pattern is None and self.format != "logstash":
            yield from self._check_overlap()

    def plan(self, plan: logferry.Plan) -> None:
        super().plan(plan)
        unmatched = plan.outputs["unmatched"]
        if self.default_keys:
            unmatched = unmatched.adding(
                self.default_keys if self.target is None else [self.field_name(self.target)]
            )
        if self.recursive or self.field_split_pattern or self.value_split_pattern:
            unmatched = logferry.Schema.merge([unmatched, logferry.Schema.of([], rare=["tags"])])
        plan.outputs["unmatched"] = unmatched

    def open(self, context: logferry.Context) -> None:
        super().open(context)
        like_logstash = self.format == "logstash"
        tokenizer = kernels.Tokenizer(
            self.format,
            *self._separators(),
            lenient=like_logstash if self.whitespace is None else self.whitespace == "lenient",
            brackets=like_logstash if self.include_brackets is None else self.include_brackets,
            bare_keys=self.bare_keys,
        )
        self._parser = kernels.KvParser(
            tokenizer,
            source=self.parsed_field,
            target=None if self.target is None else self.field_name(self.target),
            keep_source=self.keep_source,
            key_editor=_editor(self.trim_key, self.remove_char_key, self.transform_key),
            value_editor=_editor(self.trim_value, self.remove_char_value, self.transform_value),
            include_keys=self.include_keys,
            exclude_keys=self.exclude_keys,
            prefix=self.prefix,
            default_keys=self.default_keys,
            allow_empty_values=not like_logstash
            if self.allow_empty_values is None
            else self.allow_empty_values,
            allow_duplicate_values=self.allow_duplicate_values,
            recursive=self.recursive,
            timeout=self.timeout_millis / 1000,
            tag_on_timeout=[self.tag_on_timeout] if self.tag_on_timeout else [],
            tag_on_failure=self.tag_on_failure,
            merger=self.merger,
        )

    def parse(self, batch: logferry.Batch) -> tuple[logferry.Batch, logferry.Batch]:
        return self._parser.parse(batch)

    def field_name(self, written: str) -> str:
        """Strip the brackets from Logstash's `[name]` syntax for a field."""
        return re.sub(r"^\[(.+)\]$", r"\1", written) if self.format == "logstash" else written

    def _separators(self) -> tuple[kernels.Separator, kernels.Separator]:
        if self.pattern is not None:
            return kernels.separators_of(self.pattern)
        between_pairs = self.field_split_pattern
        if between_pairs and self.format == "logstash":
            # In Logstash, a newline also ends a value.
            between_pairs = rf"(?:{between_pairs})|\n"
        return (
            kernels.Separator(
                pattern=between_pairs,
                chars=self.field_split or {"logstash": " ", "query": "&"}.get(self.format),
                cef=self.format == "cef",
            ),
            kernels.Separator(pattern=self.value_split_pattern, chars=self.value_split or "="),
        )

    def _check_each_option(self) -> Iterator[Problem]:
        compilers: dict[str, Callable[[Any], object]] = {
            "pattern": kernels.separators_of,
            "default_keys": lambda keys: logferry.Batch([keys]),
            **dict.fromkeys(_CHAR_SET_OPTIONS, kernels.CharSet),
            **dict.fromkeys(_REGEX_OPTIONS, kernels.Regex),
        }
        for option, compile_option in compilers.items():
            value = getattr(self, option)
            if value == "" and option in _SEPARATOR_OPTIONS:
                yield Problem(option, "it cannot be empty; give a separator, or leave the option out")
            elif value is not None and option in _SEPARATOR_OPTIONS and self.pattern is not None:
                yield Problem(option, "`pattern` gives the separators too; keep one of the two")
            elif value:
                try:
                    compile_option(value)
                except (ValueError, TypeError) as error:
                    yield Problem(option, str(error))
        field_options = ("source", "target") if self.format == "logstash" else ()
        for option in (*field_options, "prefix", "include_keys", "exclude_keys"):
            written = str(getattr(self, option))
            if "][" in written and (option in ("source", "target") or "%{" in written):
                yield Problem(
                    option, "a nested field, [a][b], cannot be named here; use one at the top of the event"
                )

    def _check_overlap(self) -> Iterator[Problem]:
        if self.field_split_pattern or self.value_split_pattern or self.format == "cef":
            return
        fields = kernels.CharSet(
            self.field_split or ("&" if self.format == "query" else "".join(map(chr, range(33))))
        )
        values = kernels.CharSet(self.value_split or "=")
        for character in dict.fromkeys([*(self.value_split or ""), *map(chr, range(128))]):
            if character in fields and character in values:
                option = "value_split" if self.value_split else "field_split"
                yield Problem(
                    option,
                    f"overlap: {character!r} is in both field_split and value_split; take it out of one",
                )
                return


def _editor(trim: str | None, remove: str | None, case: Case | None) -> kernels.Editor | None:
    if not (trim or remove or case):
        return None
    return kernels.Editor(
        kernels.CharSet(trim) if trim else None, kernels.CharSet(remove) if remove else None, case
    )


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Kv]
