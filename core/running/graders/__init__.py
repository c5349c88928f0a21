"""Deciding whether an answer is right. One file for each kind of grader."""
