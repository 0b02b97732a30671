"""Stop rates, alarms and drift."""
