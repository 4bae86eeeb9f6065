"""Places to run tasks. They know nothing of mathematics."""
