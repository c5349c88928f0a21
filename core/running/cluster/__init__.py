"""Trials on Dask workers.

The coordinator submits a Dask task for each trial. That task hands the trial to a trial process,
a child of the worker, which unlike the worker's own thread can be killed.
"""
