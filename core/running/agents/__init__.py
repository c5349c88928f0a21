"""The kinds of agent, one file each."""
