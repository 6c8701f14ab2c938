"""HTTP for plugins. Only `transport` and the modules behind it load pycurl."""
