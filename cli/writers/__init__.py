"""Writers turn a result into text. `cli/formats.py` lists them, and `--help` loads them.

So each writer imports what is heavy only when it is called.
"""
