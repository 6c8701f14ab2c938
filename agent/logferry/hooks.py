"""The hook by which a plugin offers its components."""

from collections.abc import Iterable

import pluggy

from logferry.components import Component

PROJECT = "logferry"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def logferry_components() -> Iterable[type[Component]]:
    """The source, transform and sink classes that this plugin provides."""
    raise NotImplementedError
