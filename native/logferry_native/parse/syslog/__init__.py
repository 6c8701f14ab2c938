"""The syslog parser. `header` finds the parts of a header, and `parser` makes events of them."""
