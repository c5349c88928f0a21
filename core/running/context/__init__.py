"""Define what a running trial carries with it: its request, its log, its clock and its result."""
