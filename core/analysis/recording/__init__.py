"""This package appends to a campaign's file, and reads, follows and seeks in it."""
