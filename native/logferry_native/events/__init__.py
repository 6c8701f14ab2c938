"""The batch of events that Python sees, and ways to combine and copy batches."""
