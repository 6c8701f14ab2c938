"""The HTTP server behind `logferry.HttpSource` and the metrics."""
