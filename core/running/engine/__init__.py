"""These modules plan a campaign, schedule and run its trials, and let the user steer it."""
