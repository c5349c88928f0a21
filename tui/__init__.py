"""This package holds the Textual screens."""
