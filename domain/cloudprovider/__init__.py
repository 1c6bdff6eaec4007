"""Linode's side: instance types, prices, tags, the requests that buy a machine, and its user data."""
