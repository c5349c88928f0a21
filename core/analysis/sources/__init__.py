"""This package opens, follows and lists what a user can name as a SOURCE."""
