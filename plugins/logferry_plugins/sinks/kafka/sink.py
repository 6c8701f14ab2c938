import functools
import math
import re
import time
from collections.abc import Iterator
from types import MethodType
from typing import Annotated, Any

import logferry
from logferry import Option, Problem, Reject, Retry
from logferry_plugins.kafka_options import KafkaOptions
from logferry_plugins.sinks.kafka.records import Format, Record, records_of, size_of

# Client properties that the user cannot override, because delivery depends on them.
FIXED = {"enable.idempotence": True, "acks": "all", "delivery.report.only.error": True}
# The partitioner is the Java client's, so that a key goes where other producers send it.
DEFAULTS = {
    "message.timeout.ms": 15_000,
    "partitioner": "murmur2_random",
    "compression.type": "lz4",
    "queue.buffering.max.messages": 0,
}
SIZE_ERRORS = ("MSG_SIZE_TOO_LARGE", "RECORD_LIST_TOO_LARGE")
# A broker gives one of these to every record of a batch, although one record or none may be at fault.
BATCH_ERRORS = (*SIZE_ERRORS, "INVALID_RECORD", "_INVALID_DIFFERENT_RECORD", "INVALID_TIMESTAMP")
MISSING_TOPIC_ERRORS = ("_UNKNOWN_TOPIC", "UNKNOWN_TOPIC_OR_PART", "_UNKNOWN_PARTITION")
TIMEOUT_ERRORS = ("_MSG_TIMED_OUT", "_TIMED_OUT", "REQUEST_TIMED_OUT")
PROBE_TIMEOUT = 1.0
ANY_PARTITION = -1
SECONDS_TO_GROW = 60


class Kafka(logferry.Sink, KafkaOptions, name="kafka"):
    """Produce to Kafka. An event that has only the fields of a record is sent as one, and others as JSON."""

    topic: Annotated[str, Option("The topic. It may contain `{field}` placeholders.")]
    fallback: Annotated[
        str | None, Option("The topic for events whose fields do not give a valid `topic`.")
    ] = None
    format: Annotated[
        Format,
        Option(
            "What a record's value is. `raw`: the field `value`, if the event has one. `json`: the whole "
            "event. `auto`: `raw` where that loses no field."
        ),
    ] = "auto"

    def check(self) -> Iterator[Problem]:
        return self.check_client(FIXED)

    def plan(self, plan: logferry.Plan) -> None:
        def validate(topic: str) -> None:
            if not re.fullmatch(r"(?!__)[\w.-]{1,249}", topic, re.ASCII):
                raise ValueError(
                    "a topic's name has only letters, digits, . _ and -, and does not start with __"
                )
            for place in self.places_of(topic):
                plan.refuse_loop("topic", place)

        self.route_by(
            plan.template(
                "topic",
                self.topic,
                lambda value: value.decode(errors="replace"),
                fallback=self.fallback,
                validate=validate,
                sample="any-value",
                dialect=self.dialect,
            )
        )

    def open(self, context: logferry.Context) -> None:
        import confluent_kafka

        self._flush_sizes: dict[str, tuple[float, float]] = {}
        """For each topic that refused a large batch: the most bytes to send at once, and since when."""
        self._new_producer = functools.partial(
            confluent_kafka.Producer, self.client_config(context.log, DEFAULTS, FIXED)
        )
        try:
            self._producer: Any = self._new_producer()
        except confluent_kafka.KafkaException as error:
            raise logferry.Fatal(error.args[0].str()) from None

    def close(self) -> None:
        del self._producer

    def send_to(self, address: str, batch: logferry.Batch) -> dict[int, Retry | Reject]:
        # The fallback's name holds no field's value.
        records = records_of(batch, self.format, "" if address == self.fallback else self.topic)
        verdicts: dict[int, Retry | Reject] = {}
        # A stack, with the next run to send on top.
        runs = _runs_within(records, self._flush_size(address))[::-1]
        smallest_refused, has_large_record = math.inf, False
        while runs:
            run = runs.pop()
            not_queued, failed = self._produce(address, records, run)
            refused = sorted(index for index, error in failed.items() if error.name() in BATCH_ERRORS)
            if any(failed[index].name() in SIZE_ERRORS for index in refused):
                smallest_refused = min(smallest_refused, sum(size_of(records[index]) for index in refused))
                has_large_record |= len(run) == 1
            if len(run) > 1 and refused:
                for index in refused:
                    del failed[index]
                again = _with_successors(records, run, refused, not_queued.keys() | failed.keys())
                half = len(again) // 2
                runs += [part for part in (again[half:], again[:half]) if part]
            verdicts |= not_queued | self._verdicts(address, failed, len(batch))
            if retry := next((v for v in verdicts.values() if isinstance(v, Retry)), None):
                return verdicts | {index: retry for unsent in runs for index in unsent}
        if smallest_refused < math.inf and not has_large_record:
            self._flush_sizes[address] = smallest_refused / 2, time.monotonic()
        return verdicts

    def _flush_size(self, topic: str) -> float:
        """Double a size that has held for a while: the topic's limit may rise, or records compress better."""
        if topic not in self._flush_sizes:
            return math.inf
        size, since = self._flush_sizes.pop(topic)
        if time.monotonic() - since >= SECONDS_TO_GROW:
            size, since = 2 * size, time.monotonic()
            if size >= self.batch_size:
                return math.inf
        self._flush_sizes[topic] = size, since
        return size

    def _produce(
        self, topic: str, records: list[Record], run: list[int]
    ) -> tuple[dict[int, Retry | Reject], dict[int, Any]]:
        """Send these records and wait. Return the client's own verdicts, and the reports' errors."""
        import confluent_kafka

        verdicts: dict[int, Retry | Reject] = {}
        errors: dict[int, Any] = {}

        def report(index: int, error: Any, message: object = None) -> None:
            errors[index] = error

        produce, in_doubt = self._producer.produce, []
        for index in run:
            value, key, headers, millis = records[index]
            on_error = MethodType(report, index)  # as functools.partial, at a third of the cost
            try:
                if headers or millis:
                    produce(
                        topic, value, key, on_delivery=on_error, headers=headers or None, timestamp=millis
                    )
                else:
                    produce(topic, value, key, ANY_PARTITION, on_error)  # keywords are slow to parse
            except BufferError:
                in_doubt = run[run.index(index) :]
                break
            except confluent_kafka.KafkaException as error:
                if error.args[0].name() not in SIZE_ERRORS:
                    report(index, error.args[0])
                    in_doubt = run[run.index(index) :]
                    break
                verdicts[index] = _verdict(error.args[0])  # the client measures each record alone
        # Only errors are reported to us, so the other records count as delivered once no report is due.
        try:
            has_every_report = self._producer.flush() == 0
        except confluent_kafka.KafkaException:
            has_every_report = False
        unknown = Retry("Kafka gave no delivery report")
        for index in in_doubt if has_every_report else run:
            if index not in errors:
                verdicts.setdefault(index, unknown)
        result = verdicts, dict(errors)
        if not has_every_report or any(error.name() == "_FATAL" for error in errors.values()):
            # A producer cannot recover from a fatal error, so replace it.
            self._producer = self._new_producer()
        return result

    def _verdicts(self, topic: str, errors: dict[int, Any], batch_length: int) -> dict[int, Retry | Reject]:
        by_name = {error.name(): error for error in errors.values()}
        verdicts = {name: _verdict(error) for name, error in by_name.items()}
        timeouts = [name for name in TIMEOUT_ERRORS if name in verdicts]
        # Kafka reports an outage as a timeout too. Fewer records may help only if the brokers answer, and a
        # record that times out alone is not at fault: its partition is.
        if timeouts and batch_length > 1 and self._is_reachable(topic):
            verdicts |= dict.fromkeys(timeouts, logferry.RequestFailed(str(verdicts[timeouts[0]])))
        return {index: verdicts[error.name()] for index, error in errors.items()}

    def _is_reachable(self, topic: str) -> bool:
        import confluent_kafka

        try:
            return self._producer.list_topics(topic, timeout=PROBE_TIMEOUT).topics[topic].error is None
        except confluent_kafka.KafkaException:
            return False


def _runs_within(records: list[Record], limit: float) -> list[list[int]]:
    """Split the records' indexes into runs of at most `limit` bytes, or of one record."""
    if limit == math.inf:
        return [list(range(len(records)))]
    runs: list[list[int]] = []
    size = math.inf
    for index, record in enumerate(records):
        size += (own := size_of(record))
        if size > limit:
            runs.append([])
            size = own
        runs[-1].append(index)
    return runs


def _with_successors(
    records: list[Record], run: list[int], refused: list[int], undelivered: set[int]
) -> list[int]:
    """Add the delivered records that follow a refused one of their key, so that a key's last stays last."""
    again, keys = set(refused), set()
    for index in run:
        _, key, _, _ = records[index]
        if index in again:
            keys.add(key)
        elif key is not None and key in keys and index not in undelivered:
            again.add(index)
    return sorted(again)


def _verdict(error: Any) -> Retry | Reject:
    """Judge a record by its error. One of `BATCH_ERRORS` must be the error of a record on its own."""
    reason = f"Kafka: {error.str()}"
    if error.name() in BATCH_ERRORS:
        return Reject(reason, certain=error.name() in SIZE_ERRORS)
    return logferry.NotFound(reason) if error.name() in MISSING_TOPIC_ERRORS else Retry(reason)
