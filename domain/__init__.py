"""Decisions: wire models, catalogue, scheduling and disruption. No I/O, no clock, no Temporal."""
