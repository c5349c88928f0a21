"""The screens, each of which fills the terminal or lies over another."""
