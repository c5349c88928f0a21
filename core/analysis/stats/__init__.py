"""This package computes rates, intervals and forecasts. It does no I/O."""
