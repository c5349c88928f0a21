"""Child processes and Dask workers, in which users' Python cannot take the campaign down."""
