"""Runs a config. docs/development.md explains the threads and the order of commits."""

from logferry.engine.agent import Agent, Outcome

__all__ = ["Agent", "Outcome"]
