"""The plugin API. Plugins import these names from `logferry` itself."""
