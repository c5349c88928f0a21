"""Other tools' results as ordinary events. One file a format."""
