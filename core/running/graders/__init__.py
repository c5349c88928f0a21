"""A grader decides whether an answer is right. Each kind has a file in this package."""
