"""Kubernetes objects, names and conditions, and the codec of every `tenon/` annotation."""
