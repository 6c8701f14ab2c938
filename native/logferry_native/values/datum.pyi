class EventFailed(Exception):
    """An event has no safe result, and belongs in the dead letters."""
