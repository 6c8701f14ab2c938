"""Turns TOML into a checked graph of components."""

from logferry.config.document import Document
from logferry.config.graph import Graph, Node, Output
from logferry.config.load import Config, config_of, load_config, load_dead_letters_size, load_state_dir
from logferry.config.toml_file import ConfigError

__all__ = [
    "Config",
    "ConfigError",
    "Document",
    "Graph",
    "Node",
    "Output",
    "config_of",
    "load_config",
    "load_dead_letters_size",
    "load_state_dir",
]
