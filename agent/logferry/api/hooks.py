"""The hooks by which a plugin offers its components and functions."""

from collections.abc import Callable, Iterable
from typing import Any

import pluggy

from logferry.api.components import Component

PROJECT = "logferry"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def logferry_components() -> Iterable[type[Component]]:
    """The source, transform and sink classes that this plugin provides."""
    raise NotImplementedError


@hookspec
def logferry_functions() -> Iterable[Callable[..., Any]]:
    """The functions that this plugin adds to the pipeline language, each under its `__name__`."""
    raise NotImplementedError
