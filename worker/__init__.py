"""Wiring: settings, the command line, watches to signals, logs and health."""
