"""Running a campaign: its plan, its schedule, the engine, and the commands that steer it."""
