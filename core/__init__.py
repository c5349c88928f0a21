"""The core does everything but draw: it has the events, state, statistics, engine and reports."""
