"""This package turns other tools' results into ordinary events. Each format has one file."""
