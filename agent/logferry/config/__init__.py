"""From a TOML file to a checked graph of components."""

from logferry.config.document import ConfigError
from logferry.config.graph import Graph, Node, Output
from logferry.config.load import Config, load_config, load_state_dir

__all__ = ["Config", "ConfigError", "Graph", "Node", "Output", "load_config", "load_state_dir"]
