"""Choosing what a person should label, and keeping their answers."""
