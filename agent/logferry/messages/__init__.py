"""Text for the operator: the agent's own log, common phrases, and keeping secrets out of both."""
