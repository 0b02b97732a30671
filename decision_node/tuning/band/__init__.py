"""Tuning the band of scores that gets a second opinion."""
