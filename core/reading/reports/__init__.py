"""One report value and its writers."""
