"""The functions that an expression can call."""
