"""What a user can name as a SOURCE: opening it, following it and listing it."""
