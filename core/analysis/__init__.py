"""This package records and imports results, and makes figures, diagnoses and reports of them."""
