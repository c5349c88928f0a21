"""This package reads text and rows from other people's files, whole or still growing."""
