"""Kubernetes: a raw client, the watches, events, and the ConfigMap that holds Tenon's state."""
