"""Task files as data sets and other tools write them, brought into the shape of our own."""
