"""Colours and glyphs, one TOML file a theme."""
