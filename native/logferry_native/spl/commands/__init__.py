"""The commands that a program can pipe events through."""
