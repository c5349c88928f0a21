"""A view shows its subject until that ends or the user leaves. `cli/displays.py` lists them.

`--help` loads the views, so each imports what is heavy only when it is called.
"""
