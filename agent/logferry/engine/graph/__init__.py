"""Moves events from the sources, through the transforms, to the sinks' queues."""
