"""Decides which nodes to remove or replace, for emptiness, drift or consolidation."""
