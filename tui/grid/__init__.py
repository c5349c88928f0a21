"""The task × attempt grid: which rows it shows, and three ways to lay them out."""
