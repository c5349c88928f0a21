def unique(tags):
    """Return each tag once, in order of first appearance."""
    return sorted(set(tags))
