"""Steps from an agent that knows nothing of passgrid, received on loopback."""
