"""The one loop: progress, commits, signals and resume, for every method."""
