"""Model APIs. One file a dialect, behind the same neutral messages."""
