"""Temporal workflows, which order the steps and hold nothing but progress."""
