"""Keeping a trial's model calls, and playing their replies back to another run of it."""
