"""This package is the command line. Heavy imports wait until a command runs."""
