"""Kubernetes: a raw client, informers, events, Leases, and the ConfigMaps that hold Tenon's state."""
