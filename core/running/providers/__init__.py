"""Call a model's provider or an agent's endpoint, retry, and tell what an error means."""
