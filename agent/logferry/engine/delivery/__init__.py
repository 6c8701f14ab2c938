"""Queues events for each sink, sends them, and retries what fails."""
