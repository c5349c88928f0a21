"""What runs trials: processes, sandboxes, agents, graders, the engine and the monitor."""
