import itertools
from collections.abc import Iterator, Mapping

import logferry
from logferry import MAIN, Batch, kernels
from logferry_plugins.transforms.lookup import loaders
from logferry_plugins.transforms.lookup.options import LookupOptions, milliseconds
from logferry_plugins.transforms.lookup.saving import SavedBlobs, SavedTable
from logferry_plugins.transforms.lookup.table_files import BadTable

# Timeouts count ticks rather than clock time. Ticks stop under backpressure, when the table's rows cannot
# arrive either, so backpressure does not cause a timeout.
TICK = 0.25
TRANSACTION_IDLE_TIMEOUT = 60.0
MAX_WAITING_BYTES = 32 << 20
PORTS = (*LookupOptions.input_ports, MAIN)
# The values of `kernels.Lookup.transaction` that mean that a transaction is open.
OPEN_TRANSACTIONS = (1, 2)


class Lookup(LookupOptions, name="lookup"):
    """Enrich events from a lookup table: a file, a KV store, or rows streamed in through `ports`."""

    def links(self) -> list[logferry.Link]:
        return [logferry.Link("table_from", self.table_from)] if self.table_from else []

    def plan(self, plan: logferry.Plan) -> None:
        self._connected_inputs = {port for port in self.input_ports if plan.inputs(port)}
        self._connected_outputs = {port for port in self.side_ports if plan.is_read(port)}
        self._plan_fields(plan)
        if self._connected_inputs and (self.table_file or self.table_from):
            plan.report("ports", "the table comes from table_file or table_from already; keep one of them")
        elif not (self.table_file or self.table_from or "update" in self._connected_inputs):
            plan.report("", 'it has no table; add table_file, table_from, or ports = { update = ["NAME"] }')
        elif ("begin" in self._connected_inputs) != ("end" in self._connected_inputs):
            plan.report("ports", "a transaction needs both begin and end; feed the other too")
        elif self.table_from:
            store = plan.sink(self.table_from)
            if isinstance(store, logferry.KvSink):
                self._store = store
            elif store:
                plan.report("table_from", f'"{self.table_from}" is not a KV sink, so it cannot be read')
        elif self.table_file and not any(self.check()):
            try:
                self._loaded = loaders.signature_of(self)
                self._first_tables = [loaders.load_file(self)]
            except BadTable as error:
                plan.report("table_file", f"{self.table_file}: {error}")

    def _plan_fields(self, plan: logferry.Plan) -> None:
        needed = {
            MAIN: {"key_fields": self.key_fields, "timestamp_field": [self.timestamp_field]},
            "update": {
                "lookup_key_fields": self.row_keys,
                "lookup_value_field": self.row_values,
                "lookup_timestamp_field": [self.lookup_timestamp_field],
            },
        }
        for port, options in needed.items():
            for option, fields in options.items():
                for field in filter(None, fields):
                    plan.require(option, field, port)
        # Failed events gain these two fields. When `late` or `error` is connected it may carry table rows
        # too, so its schema is left open.
        errors = logferry.Schema.of([], rare=["error", "exception"])
        plan.outputs[MAIN] = logferry.Schema.merge([plan.input().adding(self.outputs), errors])
        plan.outputs["discarded"] = plan.input()
        for port in ("late", "error"):
            if port not in self._connected_outputs:
                plan.outputs[port] = plan.input()
        plan.outputs["expired"] = logferry.Schema.of(
            ["key", "value", "expired_at"] if "expired" in self._connected_outputs else []
        )

    @property
    def holds_events(self) -> bool:
        return bool(self._held_events)

    @property
    def tick_interval(self) -> float | None:  # type: ignore[override]
        return TICK if self._waiting or "begin" in self._connected_inputs else None

    def open(self, context: logferry.Context) -> None:
        self._context, self._layout, ttl = context, self.layout(), milliseconds(self.expiration)
        self._state = kernels.TableState(ttl, self.max_entries)
        self._kernel = kernels.Lookup(
            self._state,
            self._layout,
            self.key_fields,
            self.outputs,
            timestamp_field=self.timestamp_field or "",
            row_timestamp_field=self.lookup_timestamp_field or "",
            overwrite=self.overwrite,
            renew=self.renew,
            lateness=ttl if self.allowed_lateness is None else milliseconds(self.allowed_lateness),
        )
        saved = context.load()
        self._held_blobs = SavedBlobs(context, "waiting", saved)
        self._held_events = list(map(logferry.unpack, self._held_blobs.take_loaded()))
        shape = [len(self.row_keys), len(self.row_values), int(self._layout.networks)]
        self._saved = (
            SavedTable(context, saved, self._state, self._kernel, shape) if self._connected_inputs else None
        )
        self._loader = self._start_loader()
        self._waited = self._idle = 0.0
        # Events that were still held at the last shutdown are released by a tick, or by the next batch.
        self._waiting = True
        self._set_waiting(bool(self._held_events) or (self.wait_for_table > 0 and not self._has_table()))

    def _start_loader(self) -> loaders.Loader | None:
        loader: loaders.Loader
        if self.table_file:
            self._state.replace(self._first_tables.pop())
            loader = loaders.FileLoader(self, self._context.log, self._loaded)
        elif self.table_from:
            loader = loaders.StoreLoader(self, self._context.log, self._store)
        else:
            return None
        loader.start()
        if self.table_from and self._context.previewing:
            loader.attempted.wait(self.wait_for_table)
        return loader

    def close(self) -> None:
        if self._loader:
            self._loader.stopping.set()
        # Free the table now. After a reload, unchanged sinks may keep the old config, and so this object,
        # alive.
        del self._state, self._kernel, self._saved

    def apply_ports(self, inputs: Mapping[str, Batch]) -> dict[str, Batch]:
        if inputs.keys() != {MAIN}:
            self._idle = 0.0
        events = logferry.merge(
            kernels.with_input_port(inputs[port], port_index)
            for port_index, port in enumerate(PORTS)
            if port in inputs
        )
        if not self._has_table() and self._waiting:
            outputs, events = self._run(events, wait=True)
            if not self._has_table() and self._held_blobs.size <= MAX_WAITING_BYTES:
                return outputs
            return _concat_outputs(outputs, self._release(events))
        return self._release(events)

    def tick(self) -> dict[str, Batch]:
        self._waited += TICK
        self._idle += TICK
        outputs = {}
        if self._kernel.transaction in OPEN_TRANSACTIONS and self._idle > TRANSACTION_IDLE_TIMEOUT:
            outputs = self._abandon_transaction()
        if self._waiting and (self._has_table() or self._waited > self.wait_for_table):
            return _concat_outputs(outputs, self._release(Batch()))
        return outputs

    def finish(self) -> dict[str, Batch]:
        if self._loader and self.table_from and self._held_events:
            self._loader.attempted.wait(self.wait_for_table)
        return self._release(Batch()) if self._held_events else {}

    def _has_table(self) -> bool:
        if self._loader and (table := self._loader.take()) is not None:
            self._state.replace(table)
            self._kernel.has_committed = True
        return self._kernel.has_committed or not (self.table_from or "begin" in self._connected_inputs)

    def _set_waiting(self, waiting: bool) -> None:
        if waiting != self._waiting or waiting:
            self._context.pause_inputs(waiting)
        self._waiting = waiting

    def _release(self, later: Batch) -> dict[str, Batch]:
        """Stop waiting for the table. Look up the held events, if any, and then `later`."""
        if not self._waiting:
            return self._run(later, wait=False)[0]
        if not self._has_table():
            self._context.log.warning(
                "the table has not come, so events go on without it; see wait_for_table"
            )
        self._set_waiting(False)
        held, self._held_events = self._held_events, []
        self._held_blobs.clear()
        tagged = [kernels.with_input_port(events, PORTS.index(MAIN)) for events in held]
        return self._run(logferry.concat([*tagged, later]), wait=False)[0]

    def _run(self, events: Batch, *, wait: bool) -> tuple[dict[str, Batch], Batch]:
        """Run the kernel. Return the batch for each output port, and the events that it did not consume."""
        results, late_staged, taken = self._kernel.run(events, wait)
        out, discarded, expired, late, errors, late_rows, faulty, explained, waiting = results
        if waiting:
            self._held_events.append(waiting)
            self._held_blobs.add(False, logferry.pack(waiting))
        if self._saved:
            self._saved.save()
        if self._layout.saw_network and self.match is None:
            self._context.log.warning("the table: %s", loaders.NETWORK_ADVICE)
        self._context.count("expired", len(expired))
        late_rows = logferry.concat(
            [late_rows, *(kernels.with_input_port(row, port) for port, row in late_staged)]
        )
        if "late" in self._connected_outputs:
            late = logferry.merge([late_rows, late])
        elif late_rows:
            self._dead_letter(
                late_rows, ["it is older than what the table has, or has expired"] * len(late_rows)
            )
        if "error" in self._connected_outputs:
            errors = logferry.merge([explained, errors])
        elif faulty:
            self._dead_letter(faulty, explained.values("error"))
        outputs = {MAIN: out, "discarded": discarded, "late": late, "error": errors}
        return outputs | ({"expired": expired} if "expired" in self._connected_outputs else {}), events[
            taken:
        ]

    def _dead_letter(self, rows: Batch, reasons: list[str]) -> None:
        """Make dead letters of rejected table rows, which must not reach the main output as if events."""
        start = 0
        for (port_index, reason), run in itertools.groupby(
            zip(kernels.input_ports(rows), reasons, strict=True)
        ):
            count = len(list(run))
            self._context.dead_letter(
                rows[start : start + count], f"at the port {PORTS[port_index]}: {reason}", PORTS[port_index]
            )
            start += count

    def _abandon_transaction(self) -> dict[str, Batch]:
        reason = f"a transaction was idle for {TRANSACTION_IDLE_TIMEOUT:g} s, and is discarded"
        self._kernel.abandon()
        self._context.log.warning("%s; the old table stays", reason)
        if self._saved:
            self._saved.save()
        return (
            {"error": Batch([{"error": reason, "exception": "TransactionFailed"}])}
            if "error" in self._connected_outputs
            else {}
        )


def _concat_outputs(first: Mapping[str, Batch], second: Mapping[str, Batch]) -> dict[str, Batch]:
    def parts(port: str) -> Iterator[Batch]:
        return (outputs[port] for outputs in (first, second) if port in outputs)

    return {port: logferry.concat(parts(port)) for port in {*first, *second}}
