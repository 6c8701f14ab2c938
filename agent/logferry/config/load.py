"""Reads a whole config."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash
from msgspec import Struct

from logferry.api.components import MAIN, UNNAMED, Component, Source, Transform
from logferry.api.errors import explain
from logferry.api.options import REQUIRED, Declared, Option, declared_options
from logferry.config.convert import build, convert
from logferry.config.document import SECTIONS, Document, Unusable, toml_files_in
from logferry.config.equivalents import equivalent
from logferry.config.graph import Graph, Node, Output
from logferry.config.planning import plan_graph
from logferry.config.registry import KINDS, Registry
from logferry.config.settings import Settings
from logferry.config.toml_file import ConfigError
from logferry.config.wildcards import check_wildcards, expand_wildcards
from logferry.messages.phrases import suggest

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


class Config(Struct, frozen=True):
    folder: Path
    state_dir: Path
    settings: Settings
    graph: Graph


def load_config(path: Path, registry: Registry) -> Config:
    """Raises ConfigError, with all the mistakes."""
    return config_of(Document.read(path), registry)


def config_of(document: Document, registry: Registry) -> Config:
    config = config_despite_mistakes(document, registry)
    document.raise_problems()
    return config


def config_despite_mistakes(document: Document, registry: Registry) -> Config:
    """The mistakes are collected in the document. A component that has one must not be run."""
    settings = settings_of(document)
    return Config(document.folder, _state_dir(settings, document), settings, graph_of(document, registry))


def graph_of(document: Document, registry: Registry) -> Graph:
    """Build as much of the graph as the mistakes allow. They are collected in the document, not raised."""
    return _Loader(document, registry).graph()


def load_state_dir(path: Path) -> Path:
    """Find the state folder without loading the components or expanding their variables.

    Commands such as `top` must work even when the config has a mistake. `path` may also be the state folder
    itself.
    """
    return path if _is_state_folder(path) else _state_dir(*_one_setting(path, "state_dir"))


def load_dead_letters_size(path: Path) -> int:
    """Like `load_state_dir`, for `dead_letters_size`. A state folder has the default."""
    settings = Settings() if _is_state_folder(path) else _one_setting(path, "dead_letters_size")[0]
    return settings.dead_letters_size


def _is_state_folder(path: Path) -> bool:
    with suppress(ConfigError):
        return os.path.exists(path / "state.db") and not toml_files_in(path)
    return False


def _one_setting(path: Path, name: str) -> tuple[Settings, Document]:
    try:
        document = Document.read(path)
    except ConfigError:
        document = Document.read(path, only_top=True)
    document.table = {key: value for key, value in document.table.items() if key == name}
    settings = settings_of(document)
    document.raise_problems()
    return settings, document


def settings_of(document: Document) -> Settings:
    table = {key: document.expand(value, key) for key, value in document.table.items() if key not in SECTIONS}
    return build(Settings, table, "", document, SECTIONS) or Settings()


def _state_dir(settings: Settings, document: Document) -> Path:
    if settings.state_dir:
        return settings.state_dir
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd.split(":")[0])
    base = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))
    path = document.folder if document.path.is_dir() else document.path
    # Do not resolve a symlink to the config itself: deployments repoint it, and must keep their state.
    identity = path.absolute().parent.resolve() / path.name
    return base / "logferry" / f"{path.stem}-{xxhash.xxh3_64_hexdigest(bytes(identity))}"


class _Loader:
    def __init__(self, document: Document, registry: Registry) -> None:
        self._document, self._registry = document, registry
        self._report = document.report
        self._inputs_known = True
        self._without_inputs: list[Node] = []

    def graph(self) -> Graph:
        nodes: dict[str, Node] = {}
        for kind, section in zip(KINDS, SECTIONS, strict=True):
            tables = self._document.table.get(section, {})
            if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
                self._report(section, f"each {kind} is a table with a name of your choice: [{section}.NAME]")
                self._inputs_known = False
                continue
            if not tables and kind != "transform":
                self._report("", f"there is no {kind}; add a table such as [{section}.NAME]")
            for name, table in tables.items():
                node = Node(name, kind)
                if not NAME.fullmatch(name):
                    self._report(node.place, "a name is a letter, then letters, digits or _; rename it")
                if name in nodes:
                    self._report(node.place, f"{nodes[name].place} has this name too; rename one")
                    self._inputs_known = False
                self._fill(node, self._document.expand(table, node.place))
                nodes.setdefault(name, node)
        expansions = expand_wildcards(nodes)
        self._link(nodes)
        self._check_renames(nodes)
        graph = Graph(nodes, self._report)
        check_wildcards(expansions, graph, self._report)
        self._inputs_known &= all(expansion.matches for expansion in expansions)
        plan_graph(graph, self._document, self._registry.functions)
        graph.check_wiring(self._report, needs_readers=self._inputs_known and self._document.needs_readers)
        return graph

    def _check_renames(self, nodes: dict[str, Node]) -> None:
        renamed: dict[str, Node] = {}
        for node in nodes.values():
            if not isinstance(node.component, Source) or (old := node.component.renamed_from) is None:
                continue
            place = f"{node.place}.renamed_from"
            if not NAME.fullmatch(old):
                self._report(place, 'give only the old name, such as "app" for [sources.app]')
            elif old in nodes:
                self._report(
                    place, f"{nodes[old].place} is in the config; give a name that is no longer used"
                )
            elif renamed.setdefault(old, node) is not node:
                self._report(place, f'{renamed[old].place} is renamed from "{old}" too; remove one')

    def _link(self, nodes: dict[str, Node]) -> None:
        """Connect the sinks that transforms name in their options."""
        sinks = {name: node for name, node in nodes.items() if node.kind == "sink"}
        linked, links_known = set(), True
        for node in nodes.values():
            links_known &= node.kind != "transform" or node.component is not None
            for option, sink, port in node.component.links() if isinstance(node.component, Transform) else ():
                linked.add(sink)
                if sink not in sinks:
                    self._report(f"{node.place}.{option}", f'no sink "{sink}"; {suggest(sink, sinks)}')
                    links_known = self._inputs_known = False
                elif port is not None:
                    sinks[sink].inputs[MAIN].append(Output(node.name, port))
        for node in self._without_inputs:
            if node.kind != "sink" or (links_known and node.name not in linked):
                self._report(
                    node.place, 'it reads nothing; add inputs = ["NAME"], naming a source or a transform'
                )
                self._inputs_known = False

    def _fill(self, node: Node, table: dict[str, Any]) -> None:
        cls, node.table = self._class_of(node, table), table
        ports = cls.input_ports if cls and issubclass(cls, Transform) else ()
        if cls:
            wiring = ["type"] if node.kind == "source" else ["type", "inputs"]
            if ports:
                wiring.append("ports")
            node.component = build(cls, table, node.place, self._document, wiring)
        if node.kind == "source":
            return
        given = self._wiring(node, table, "ports", dict[str, list[str]]) if ports or not cls else {}
        for port, names in (given or {}).items():
            if cls and port not in ports:
                self._report(f"{node.place}.ports.{port}", f"unknown port; {suggest(port, ports)}")
            node.inputs[port] = list(map(_output, names))
        node.inputs[MAIN] = list(map(_output, self._wiring(node, table, "inputs", list[str]) or ()))
        if not table.get("inputs"):
            self._without_inputs.append(node)

    def _wiring(self, node: Node, table: dict[str, Any], key: str, kind: Any) -> Any:
        if key not in table:
            return None
        value = convert(table[key], Declared(kind, REQUIRED, Option()), f"{node.place}.{key}", self._document)
        if isinstance(value, Unusable):
            self._inputs_known = False
            return None
        return value

    def _class_of(self, node: Node, table: dict[str, Any]) -> type[Component] | None:
        name, place = table.get("type"), f"{node.place}.type"
        if not isinstance(name, str):
            if not isinstance(name, Unusable):
                choices = ", ".join(self._registry.names(node.kind))
                self._report(node.place, f'it needs type = "NAME"; choose from {choices}')
            return None
        match self._registry.find(node.kind, name):
            case []:
                self._report(place, self._unknown_type(node.kind, name))
            case [cls]:
                try:
                    declared_options(cls)
                    return cls
                except Exception as error:
                    self._report(place, f"the options of {cls.__module__} cannot be read: {explain(error)}")
            case classes:
                modules = " and ".join(cls.__module__ for cls in classes)
                self._report(place, f'{modules} each provide "{name}"; uninstall one')
        return None

    def _unknown_type(self, kind: str, name: str) -> str:
        ours = equivalent(kind, name)
        advice = f"use {ours}" if ours else suggest(name, self._registry.names(kind))
        for other in KINDS:
            if name in self._registry.names(other):
                advice = f"it is a {other}, so put it under [{other}s.NAME], or {advice}"
        for plugin, reason in self._registry.failures.items():
            advice += f" (the plugin {plugin} failed to load: {reason})"
        return f'no {kind} "{name}"; {advice}'


def _output(name: str) -> Output:
    component, _, port = name.partition(".")
    return Output(component, MAIN if port == UNNAMED else port)
