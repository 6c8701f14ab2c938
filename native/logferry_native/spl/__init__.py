"""Runs the programs and expressions that `logferry.spl` compiles."""
