"""A folder with a config, logs and state, and an agent on it: in this process, or as a command."""

import json
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import msgspec

import logferry
from logferry.config import ConfigError, load_config
from logferry.config.registry import Registry
from logferry.engine import Agent
from logferry.service.host import ServiceHost
from logferry.state import DeadLetters, schema
from logferry.testing import wait_until

COMMAND = [sys.executable, "-m", "logferry"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def numbered(start, stop, width=0):
    return [f"line {number:07} {'x' * width}." for number in range(start, stop)]


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)


class Rig:
    """Adds the source `given`, which emits `self.given`, and the sink `keep`, which asks `self.answer`."""

    def __init__(self, folder):
        self.folder, self.config, self.state = folder, folder / "logferry.toml", folder / "state"
        self.logs = folder / "logs"
        self.logs.mkdir(exist_ok=True)
        self.log = self.logs / "app.log"
        self.given, self.batches, self.attempts = [], {}, []
        self.answer = lambda name, batch: None
        self.agent = self.process = None
        rig = self

        class Given(logferry.Source, name="given"):
            auto_timestamp = False

            def run(self, feed):
                for events in rig.given:
                    feed.emit(events)

        class Keep(logferry.Sink, name="keep"):
            def open(self, context):
                self.name = context.name

            def send(self, batch):
                rig.attempts.append(batch)
                verdicts = rig.answer(self.name, batch) or {}
                accepted = batch.take(index for index in range(len(batch)) if index not in verdicts)
                rig.batches.setdefault(self.name, []).append(accepted)
                return verdicts

        self.components = [Given, Keep]

    @logferry.hookimpl
    def logferry_components(self):
        return self.components

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.agent:
            self.stop()
        if self.process:
            self.signal(signal.SIGKILL)

    def configure(self, source=None, *transforms, sink=None, sinks=None, **settings):
        """A chain: the source `app`, the transforms t1, t2..., and the sink `out`. Given inputs stand."""
        tables = {"sources.app": {"type": "file", "paths": ["logs/*.log"], **(source or {})}}
        if tables["sources.app"]["type"] != "file":
            del tables["sources.app"]["paths"]
        last = "app"
        for number, transform in enumerate(transforms, 1):
            tables[f"transforms.t{number}"] = {"inputs": [last], **transform}
            last = f"t{number}"
        for name, options in (sinks or {"out": sink or {}}).items():
            tables[f"sinks.{name}"] = {"type": "keep", "inputs": [last], **options}
        lines = [f"{key} = {toml(value)}" for key, value in {"state_dir": "state", **settings}.items()]
        for header, table in tables.items():
            lines += [f"[{header}]", *(f"{key} = {toml(value)}" for key, value in table.items())]
        self.config.write_text("\n".join(lines) + "\n")

    def add(self, header, **table):
        with self.config.open("a") as config:
            config.write(
                f"[{header}]\n" + "".join(f"{key} = {toml(value)}\n" for key, value in table.items())
            )

    def load(self):
        return load_config(self.config, Registry([self]))

    def mistakes(self):
        try:
            self.load()
        except ConfigError as error:
            return [line.removeprefix(str(self.config)).lstrip(": ") for line in error.lines]
        return []

    def write(self, lines, path=None):
        data = lines if isinstance(lines, bytes) else "".join(f"{line}\n" for line in lines).encode()
        with open(path or self.log, "ab") as file:
            file.write(data)

    def transform(self, events, *transforms):
        """The events that come out of a chain of transforms."""
        self.given, self.batches = [events], {}
        self.configure({"type": "given"}, *transforms)
        assert self.run_once().ok
        return self.events()

    def events(self, sink="out"):
        return [event for batch in list(self.batches.get(sink, ())) for event in batch]

    def messages(self, sink="out"):
        return [message for batch in list(self.batches.get(sink, ())) for message in batch.values("message")]

    def event_ids(self, sink="out"):
        return [
            batch.origin(index).event_id
            for batch in self.batches.get(sink, ())
            for index in range(len(batch))
        ]

    def wait_for(self, count, sink="out"):
        wait_until(lambda: sum(map(len, list(self.batches.get(sink, ())))) >= count)

    def query(self, sql, *parameters):
        with closing(sqlite3.connect(self.state / "state.db", isolation_level=None)) as connection:
            return connection.execute(sql, parameters).fetchall()

    def edit_saved(self, edit, keys="%"):
        no_checksum = ", checksum = NULL" if self.query("PRAGMA user_version") > [(2,)] else ""
        for key, blob in self.query("SELECT key, value FROM saved WHERE key LIKE ?", keys):
            value = msgspec.msgpack.encode(edit(msgspec.msgpack.decode(schema.verified(blob))))
            self.query(
                f"UPDATE saved SET value = ?{no_checksum} WHERE key = ?", schema.with_checksum(value), key
            )

    def pretend_inode_went_to(self, path):
        """File systems reuse inodes, but not on request."""
        status = path.stat()
        self.edit_saved(lambda record: record | {"inode": [status.st_dev, status.st_ino]}, "generation:%")

    def spooled(self):
        try:
            return int(self.query("SELECT total(count) FROM spool")[0][0])
        except sqlite3.OperationalError:  # the agent has yet to create it
            return 0

    def dead_letters(self):
        with closing(sqlite3.connect(self.state / "state.db")) as connection:
            letters = DeadLetters(connection)
            return list(letters.read(letters.ids()))

    # In this process

    def run_once(self):
        return Agent(self.load(), once=True).run()

    def start(self):
        self.agent = Agent(self.load())
        self._outcomes = []
        self._thread = threading.Thread(target=lambda agent=self.agent: self._outcomes.append(agent.run()))
        self._thread.start()
        started = threading.Event()
        self.agent.call_soon(started.set)
        wait_until(lambda: started.is_set() or not self._thread.is_alive())

    def reload(self):
        """Returns the mistakes."""
        results = []
        self.agent.call_soon(lambda: results.append(ServiceHost(self.agent, self.load).reload()))
        wait_until(lambda: results)
        return results[0].mistakes

    def stop(self):
        self.agent.stop()
        self.agent = None
        self._thread.join()
        return self._outcomes[0]

    # As a command

    def command(self, *arguments, **options):
        arguments = [self.config if argument == "CONFIG" else argument for argument in arguments]
        return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=90, **options)

    def spawn(self, *prefix, **options):
        with open(self.folder / "stderr", "ab") as stderr:
            self.process = subprocess.Popen([*prefix, *COMMAND, "run", self.config], stderr=stderr, **options)

    def spawn_and_wait(self, *prefix, **options):
        self.spawn(*prefix, **options)
        wait_until(lambda: (self.state / "control.sock").exists() or self.process.poll() is not None)
        assert self.process.poll() is None, self.said()

    def signal(self, number):
        process, self.process = self.process, None
        process.send_signal(number)
        return process.wait(40)

    def said(self):
        return (self.folder / "stderr").read_text()

    def warnings(self):
        return [line for line in self.said().splitlines() if not line.startswith("logferry: info: ")]
