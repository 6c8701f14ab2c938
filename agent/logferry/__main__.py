from logferry.cli import main

main(prog_name="logferry")
