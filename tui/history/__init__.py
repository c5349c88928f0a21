"""These modules show a history: tasks by campaigns, under the suite's figures."""
