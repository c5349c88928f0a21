"""A trial's own copy of a template, and what the agent changed in it."""
