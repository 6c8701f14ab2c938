import logferry
from logferry_plugins.transforms.lookup.transform import Lookup


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [Lookup]
