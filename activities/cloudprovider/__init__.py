"""How a NodeClaim's machine is bought, found and deleted. Nothing else differs between the two modes."""
