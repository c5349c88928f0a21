"""A history follows a suite through its campaigns."""
