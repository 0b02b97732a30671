"""Counts, stops, rates, intervals and the certificate: plain functions on arrays."""
