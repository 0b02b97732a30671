"""The tests. This file keeps `test` from meaning the standard library's package."""
