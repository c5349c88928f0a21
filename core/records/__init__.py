"""A campaign is made of events, steps and the state that they add up to. Nothing here does I/O."""
