"""The steps of one disruption decision."""
