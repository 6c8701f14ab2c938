"""A built-in uses only the stable API and its own modules, so that a stranger could have written it."""

import ast
import re

import pytest

import logferry
from support.paths import ROOT

PACKAGE = ROOT / "plugins/logferry_plugins"
COMPONENTS = re.findall(r'= "logferry_plugins\.([\w.]+)"', (ROOT / "pyproject.toml").read_text())
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in sorted(PACKAGE.rglob("*.py"))
}
SHARED_MODULES = {
    # The two ends of one protocol, which a stranger would ship in one package.
    "kafka_options": {"sources.kafka", "sinks.kafka"},
    # Both can send to Loki, which discards identical entries.
    "sinks.entry_times": {"sinks.loki", "sinks.otlp"},
    # Divides the process's file descriptors between the sources that may hold thousands.
    "sources.descriptors": {"sources.file", "sources.forward", "sources.syslog"},
    # The options and counters around a FieldCache.
    "transforms.enrichment": {"transforms.geoip", "transforms.user_agent"},
    # The port, the bounds and the saving of the transforms that drop events to cut volume.
    "transforms.reducing": {"transforms.dedupe", "transforms.sample", "transforms.throttle"},
}
# A component's own native code, which knows its format or its state and is of no use to another.
OWN_KERNELS = {
    "sinks.elasticsearch": "bulk_body",
    "sinks.entry_times": "DistinctTimes TIMES_SIZE",
    "sinks.loki": "loki_stream",
    "sinks.metrics": "add_to_series read_series",
    "sinks.otlp": "OtlpFields otlp_body",
    "sinks.redis_kv": "hash_commands",
    "sinks.sls": "RangeRouter sls_body",
    "sinks.splunk_hec": "hec_body",
    "sinks.syslog": "SyslogStyle syslog_messages",
    "sources.file": "Join Progress Sweep created_ns",
    "sources.forward": "ForwardReader scan_msgpack",
    "sources.hec": "parse_hec",
    "sources.http": "parse_posted",
    "sources.otlp": "parse_otlp",
    "sources.syslog": "SyslogParser minute_near",
    "transforms.aggregate": "Groups add_to_groups",
    "transforms.dedupe": "Dedupe",
    "transforms.grok": "Grok compile_grok read_definitions",
    "transforms.json": "parse_json",
    "transforms.kv": "CharSet Editor KvParser Regex Separator Tokenizer separators_of",
    "transforms.lookup": "Layout Lookup Table TableState input_ports with_input_port",
    "transforms.mask": "Mask Regex",
    "transforms.parse": "FORMATS Merger",
    "transforms.reducing": "SavedTables Windows",
    "transforms.sample": "sample",
    "transforms.throttle": "Throttle",
}


def component_of(module):
    """A component has its module or package, and neighbours that are named like `otlp_severity`."""
    owners = (name for name in COMPONENTS if re.match(rf"{re.escape(name)}($|[._])", module))
    return max(owners, key=len, default=module)


def names_used(code):
    """Every dotted name that the code imports, or reaches through `logferry` or `kernels`."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module or ''}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and re.fullmatch(
            r"logferry|(logferry\.)?kernels", parent := ast.unparse(node.value)
        ):
            yield f"logferry.{node.attr}" if parent == "logferry" else f"logferry.kernels.{node.attr}"


def is_allowed(component, name):
    package, _, rest = name.partition(".")
    if package == "logferry_plugins":
        shared = (users for module, users in SHARED_MODULES.items() if f"{rest}.".startswith(f"{module}."))
        return component_of(rest) == component or component in next(shared, ())
    if package == "logferry" and rest.startswith("kernels."):
        return rest.removeprefix("kernels.") in OWN_KERNELS.get(component, "").split()
    if package == "logferry":
        return not rest or rest in logferry.__all__
    return package not in ("", "logferry_native")


def private_names(module, code):
    return {name for name in names_used(code) if not is_allowed(component_of(module), name)}


def test_built_ins_use_only_the_stable_api():
    found = {module: private_names(module, path.read_text()) for module, path in MODULES.items()}
    assert "sinks.http" in found
    assert {module: names for module, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "code",
    [
        "from logferry.api.http.url import parse_url",
        "import logferry.engine",
        "import logferry; logferry.api.tls",
        "from logferry import kernels; kernels.merge",
        "logferry.kernels.bulk_body",
        "def late():\n    from logferry_native.events import combine",
        "from logferry_plugins.sinks import sls_signing",
        "from logferry_plugins.sources.descriptors import limit",
        "from . import http",
    ],
)
def test_each_way_in_is_noticed(code):
    assert private_names("sinks.otlp", code)
