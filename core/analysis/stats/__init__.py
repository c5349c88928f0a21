"""Rates, intervals and forecasts. No I/O."""
