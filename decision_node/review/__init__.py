"""Choosing what a person should label, showing it in a browser, and keeping their answers."""
