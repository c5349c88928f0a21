"""Helpers that know nothing of campaigns: errors, safe text, units and seeds."""
