"""Where and how trials went wrong. It reads steps that it is handed, and does no I/O."""
