"""These modules turn trials into documents for the pager."""
