"""This package reads what comes from outside: files, tasks, settings and chat formats."""
