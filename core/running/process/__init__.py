"""Child processes that never outlive their trial."""
