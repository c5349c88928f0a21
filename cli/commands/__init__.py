"""Each subcommand has a file here, and `group.py` holds them together."""
