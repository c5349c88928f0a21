"""Finding the reply that doomed a failing trial, by running branches of it."""
