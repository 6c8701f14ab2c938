"""The exit statuses of the `logferry` command."""

FAILED = 1
BAD_CONFIG = 2
