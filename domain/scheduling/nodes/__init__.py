"""The nodes that pods may go to: those that exist or are starting, and those that could be bought."""
