"""Run one trial, from its set-up to its tear-down."""
