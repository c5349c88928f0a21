"""The bundled support-desk suite and its simulated agent."""
