"""What is done with results: recordings, imports, figures, diagnosis and reports."""
