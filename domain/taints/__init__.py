"""Taint propagation: from class and pool to Node and LKE pool, in place."""
