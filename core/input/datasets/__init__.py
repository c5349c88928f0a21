"""This package reads task files as data sets and other tools write them."""
