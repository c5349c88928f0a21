"""Each kind of agent has a file in this package."""
