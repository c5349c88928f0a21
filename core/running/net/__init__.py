"""HTTP connections, and what an error from the other end means."""
