"""This package finds where and how trials went wrong. It is handed the steps, and does no I/O."""
