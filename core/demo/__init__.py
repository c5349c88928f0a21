"""This package holds the bundled support-desk suite and its simulated agent."""
