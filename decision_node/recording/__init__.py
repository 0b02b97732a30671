"""Writing rollouts, and reading recordings, tables and labels."""
