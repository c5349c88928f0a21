"""Everything but the drawing: events, state, statistics, the engine and the reports."""
