"""These helpers know nothing of campaigns: errors, safe text, units and seeds."""
