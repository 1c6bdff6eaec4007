"""Day-to-day operation: status, why, pause and resume."""
