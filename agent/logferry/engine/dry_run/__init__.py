"""Runs sample events through a config with no state and no sinks, for `preview` and `test`."""
