"""Idempotent calls to Linode and Kubernetes, and the watch cache that planning reads."""
