"""What the commands and statuses tell people: why, notes, conditions and previews."""
