"""The formats of model APIs. Each dialect has a file, and all use the types in messages.py."""
