"""Label files, and the labels that they add up to."""
