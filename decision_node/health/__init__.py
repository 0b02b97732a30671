"""How a running node is doing: alarms, drift and metrics."""
