"""Record the steps of an agent that knows nothing of passgrid, through a loopback server."""
