"""What reports say about a campaign, a comparison or a monitor, and a writer for each format."""
