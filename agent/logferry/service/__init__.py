"""What surrounds a running agent: reloads, the control socket, metrics and systemd."""
