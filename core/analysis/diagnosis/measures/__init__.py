"""This package holds the measures. Each is a function from a `Subject` to a `Measure`."""
