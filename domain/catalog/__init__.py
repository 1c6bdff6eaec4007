"""Linode plans, and the nodes that they are predicted to make."""
