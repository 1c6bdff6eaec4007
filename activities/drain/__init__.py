"""The one way in which Tenon takes pods off a node."""
