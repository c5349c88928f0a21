"""This package is the pytest plug-in."""
