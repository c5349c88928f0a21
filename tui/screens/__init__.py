"""Each screen fills the terminal or lies over another."""
