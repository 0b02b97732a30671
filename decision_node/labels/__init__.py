"""Label files, and the one timeline that they add up to."""
