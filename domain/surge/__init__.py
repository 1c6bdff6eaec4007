"""Moves without downtime: a pod's twin is Ready before the pod is evicted."""
