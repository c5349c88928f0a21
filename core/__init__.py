"""Everything but the drawing: events, state, statistics, the runner and the reports."""
