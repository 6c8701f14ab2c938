"""OpenTelemetry log requests to events."""
