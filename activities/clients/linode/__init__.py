"""Linode: one shared, rate-limited client, and the calls made through it."""
