"""What a campaign ran on, so that two of them can be told apart. It holds no file's contents."""
