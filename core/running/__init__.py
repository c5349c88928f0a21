"""This package runs trials: it has the sandboxes, agents, graders, engine and monitor."""
