"""This package drafts tasks: from files, from trials that ran, and in other words."""
