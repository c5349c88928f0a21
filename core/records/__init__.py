"""What a campaign is made of: events, steps, and the state that they add up to. No I/O."""
