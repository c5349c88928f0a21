"""The subcommands, one file each, and the group that holds them."""
