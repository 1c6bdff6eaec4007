"""When a node may be given back or replaced, and whether it is worth it."""
