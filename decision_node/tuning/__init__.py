"""Choosing a policy from labelled scores, and saying what it promises."""
