"""One module per command. Both the CLI and the Python API call these."""
