"""Runs a config. docs/development.md has the architecture and the glossary."""

from logferry.engine.agent import Agent, Outcome

__all__ = ["Agent", "Outcome"]
