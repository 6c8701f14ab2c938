"""Request bodies, and the format of spooled events."""
