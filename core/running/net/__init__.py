"""HTTP: connections, and what to do when the other end is in trouble."""
