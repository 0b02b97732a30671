"""Bags, rollouts and tables as recordings, and their cache."""
