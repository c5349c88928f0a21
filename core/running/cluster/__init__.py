"""Trials on Dask workers.

The coordinator submits a task for each trial. That task hands it to a runner, a child process of
the worker, which unlike the worker's own thread can be killed.
"""
