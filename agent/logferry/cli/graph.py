"""`logferry graph`."""

import re
from collections.abc import Iterator
from pathlib import Path

import click

from logferry.api.components import Transform
from logferry.cli.common import config_argument
from logferry.cli.running import load
from logferry.config import Graph, Node

_MERMAID_SHAPES = {"source": '(["{}"])', "transform": '["{}"]', "sink": '[("{}")]'}
_DOT_SHAPES = {"source": "ellipse", "transform": "box", "sink": "cylinder"}


@click.command()
@config_argument
@click.option("--format", "form", type=click.Choice(["mermaid", "dot"]), default="mermaid", show_default=True)
def graph(config: Path, form: str) -> None:
    """Print the pipeline as a Mermaid or a DOT diagram."""
    loaded = load(config, needs_secrets=False).graph
    click.echo("\n".join(_mermaid(loaded) if form == "mermaid" else _dot(loaded)))


def _plain(text: str) -> str:
    """Replace the characters that are special in Mermaid or DOT."""
    return re.sub(r"[^\w .-]", "_", text)


def _type(node: Node) -> str:
    return _plain(node.component.type_name if node.component else "")


def _edges(graph: Graph) -> Iterator[tuple[str, str, str, bool]]:
    """Yield each edge's start, end and label, and whether it is a lookup table rather than a stream."""
    for node in graph.nodes.values():
        for port, outputs in node.inputs.items():
            for output in outputs:
                label = " ".join(filter(None, [output.port, port and f"to {port}"]))
                yield output.component, node.name, _plain(label), False
        for link in node.component.links() if isinstance(node.component, Transform) else ():
            if link.port is None:
                yield link.sink, node.name, _plain(link.option), True


def _mermaid(graph: Graph) -> Iterator[str]:
    # Prefix the names, since some, such as `end`, are keywords in Mermaid.
    ids = {name: f"{node.kind}_{name}" for name, node in graph.nodes.items()}
    yield "flowchart LR"
    for name, node in graph.nodes.items():
        yield f"    {ids[name]}" + _MERMAID_SHAPES[node.kind].format(f"{name} ({_type(node)})")
    for start, end, label, is_table in _edges(graph):
        arrow = ("-.->" if is_table else "-->") + (f'|"{label}"|' if label else "")
        yield f"    {ids[start]} {arrow} {ids[end]}"


def _dot(graph: Graph) -> Iterator[str]:
    yield "digraph logferry {"
    yield "    rankdir=LR"
    for name, node in graph.nodes.items():
        yield f'    "{name}" [label="{name}\\n({_type(node)})", shape={_DOT_SHAPES[node.kind]}]'
    for start, end, label, is_table in _edges(graph):
        attributes = [f'label="{label}"'] if label else []
        if is_table:
            attributes.append("style=dashed")
        yield f'    "{start}" -> "{end}"' + (f" [{', '.join(attributes)}]" if attributes else "")
    yield "}"
