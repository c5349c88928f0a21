"""This package reads a campaign's settings from flags, the campaign file and the Python API."""
