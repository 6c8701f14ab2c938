"""Finds the parts of a graph that can run on threads of their own."""

from logferry.config import Graph


def parts_of(graph: Graph) -> list[set[str]]:
    """The names of sources and transforms that feed each other. Only parts with a transform are listed.

    Parts that meet only at a sink are separate, since a sink's queue takes events from any thread.
    """
    parts: list[set[str]] = []
    for node in graph.of_kind("transform"):
        joined = {node.name, *(output.component for output in node.upstream())}
        touching = [part for part in parts if part & joined]
        parts = [*(part for part in parts if part not in touching), joined.union(*touching)]
    return parts
