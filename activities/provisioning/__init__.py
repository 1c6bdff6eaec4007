"""Plans nodes for pending pods, and creates their NodeClaims."""
