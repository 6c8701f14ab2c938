"""Memory, vector scans, UTF-8, and how events are laid out in memory."""
