"""What comes from outside: files, tasks, settings and the chat formats of model APIs."""
