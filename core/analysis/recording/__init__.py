"""A campaign's file: append, read, follow and seek."""
