"""The built-in components. They use only the public API, as any other plugin does."""
