"""The seam between the modes: how a claim's machine is bought, found and deleted. Nothing else differs by mode."""
