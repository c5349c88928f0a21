"""One trial: its log, its verdict, and the user's code that it calls."""
