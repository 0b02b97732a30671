"""A policy over recordings, and the audit of a rollout."""
