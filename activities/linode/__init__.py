"""Linode: one shared, rate-limited client, and the LKE calls made through it."""
