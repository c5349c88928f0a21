"""Requests that a trial makes to a model or an agent, with their retries."""
