import functools
import re
from collections.abc import Iterator
from typing import Annotated, Any

import logferry
from logferry import Option, Problem, Reject, Retry
from logferry_plugins.kafka_options import KafkaOptions

# Client properties that the user cannot override, because delivery depends on them.
FIXED = {"enable.idempotence": True, "acks": "all", "delivery.report.only.error": False}
# The partitioner is the Java client's, so that a key goes where other producers send it.
DEFAULTS = {
    "message.timeout.ms": 15_000,
    "partitioner": "murmur2_random",
    "compression.type": "lz4",
    "queue.buffering.max.messages": 0,
}
BAD_EVENT_ERRORS = ("MSG_SIZE_TOO_LARGE", "INVALID_RECORD", "RECORD_LIST_TOO_LARGE", "INVALID_TIMESTAMP")
MISSING_TOPIC_ERRORS = ("_UNKNOWN_TOPIC", "UNKNOWN_TOPIC_OR_PART", "_UNKNOWN_PARTITION")
TIMEOUT_ERRORS = ("_MSG_TIMED_OUT", "_TIMED_OUT", "REQUEST_TIMED_OUT")
PROBE_TIMEOUT = 1.0


class Kafka(logferry.Sink, KafkaOptions, name="kafka"):
    """Produce to Kafka. Sends `key` and `value` unchanged, or the event as JSON if it has no `value`."""

    topic: Annotated[str, Option("The topic. It may contain `{field}` placeholders.")]
    fallback: Annotated[
        str | None, Option("The topic for events whose fields do not give a valid `topic`.")
    ] = None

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
        import confluent_kafka

        # Every event starts as a retry, and counts as delivered only once its delivery report arrives.
        verdicts: dict[int, Retry | Reject] = dict.fromkeys(
            range(len(batch)), Retry("Kafka gave no delivery report")
        )
        by_error_name: dict[str, Retry | Reject] = {}

        def report(index: int, error: Any, message: object = None) -> None:
            if error is None:
                del verdicts[index]
            else:
                verdicts[index] = by_error_name.get(error.name()) or by_error_name.setdefault(
                    error.name(), _verdict(error)
                )

        values = batch.texts("value")
        lines = batch.to_ndjson().split(b"\n") if None in values else []
        for index, (value, key) in enumerate(zip(values, batch.texts("key"), strict=True)):
            try:
                self._producer.produce(
                    address,
                    lines[index] if value is None else value,
                    key,
                    on_delivery=functools.partial(report, index),
                )
            except BufferError:
                break
            except confluent_kafka.KafkaException as error:
                report(index, error.args[0])
                if isinstance(verdicts[index], Retry):
                    break
        try:
            self._producer.flush()
        except confluent_kafka.KafkaException:
            # A producer cannot recover from a fatal error, so replace it.
            self._producer = self._new_producer()
        if "_FATAL" in by_error_name:
            self._producer = self._new_producer()
        timeouts = [by_error_name[name] for name in TIMEOUT_ERRORS if name in by_error_name]
        # Kafka reports an outage as a timeout too. Fewer records may help only if the brokers answer, and a
        # record that times out alone is not at fault: its partition is.
        if timeouts and len(batch) > 1 and self._is_reachable(address):
            failed = logferry.RequestFailed(str(timeouts[0]))
            return {index: failed if verdict in timeouts else verdict for index, verdict in verdicts.items()}
        return dict(verdicts)

    def _is_reachable(self, topic: str) -> bool:
        import confluent_kafka

        try:
            return self._producer.list_topics(topic, timeout=PROBE_TIMEOUT).topics[topic].error is None
        except confluent_kafka.KafkaException:
            return False


def _verdict(error: Any) -> Retry | Reject:
    reason = f"Kafka: {error.str()}"
    if error.name() in BAD_EVENT_ERRORS:
        return Reject(reason, certain=error.name() == "MSG_SIZE_TOO_LARGE")
    return logferry.NotFound(reason) if error.name() in MISSING_TOPIC_ERRORS else Retry(reason)


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Kafka]
