"""The real servers of the sandbox, Kubernetes and Temporal, and what it takes to run them."""
