"""Screens are made of these widgets."""
