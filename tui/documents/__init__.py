"""Trials as documents for the pager."""
