"""This package builds the reports, and writes them in each format."""
