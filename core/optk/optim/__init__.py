"""How it is learned: update rules and schedules."""
