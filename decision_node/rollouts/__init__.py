"""The node's own recordings: their format, and writing and reading it."""
