"""Running things: the launcher, compiled programs, and the dependency engine."""
