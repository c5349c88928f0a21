"""Monitor production: runs come from a table or from telemetry, and are never rerun."""
