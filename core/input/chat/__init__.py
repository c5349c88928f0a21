"""Each model API's format has a file here, and all use the types in messages.py."""
