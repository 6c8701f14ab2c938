"""The pipeline language's front end. It compiles programs to native nodes; see docs/language.md."""
