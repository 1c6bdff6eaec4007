"""Upkeep: statuses, tags, repair, the orphan sweeps, and work that has lost its workflow."""
