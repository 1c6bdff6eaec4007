"""Where pods may run, and the cheapest set of nodes that runs them."""
