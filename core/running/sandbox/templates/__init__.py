"""This package gives a trial its own copy of a template, and finds what the agent changed in it."""
