"""Sending traces, and serving /metrics."""
