"""The `python` transform, which runs a function from a .py file."""

import logferry
from logferry_plugins.transforms.python.transform import Python


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Python]
