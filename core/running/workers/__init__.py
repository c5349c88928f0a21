"""Run users' Python in child processes and Dask workers, where it cannot take the campaign down."""
