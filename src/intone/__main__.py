"""The entry point of `python -m intone`."""

from intone.cli.main import main

main()
