"""Calls to a model's provider or an agent's endpoint: connections, retries and errors."""
