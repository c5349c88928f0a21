"""The measures of a diagnosis. Each is a function from a `Subject` to a `Measure`."""
