"""The cheapest set of bins for counted items. Nothing here knows Kubernetes."""
