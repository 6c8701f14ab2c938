"""The table of the `lookup` transform, and the probes into it."""
