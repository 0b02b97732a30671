"""Deciding between candidates by a written specification."""
