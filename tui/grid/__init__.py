"""The task × attempt grid chooses its rows, and has four ways to lay them out."""
