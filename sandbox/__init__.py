"""A local LKE for demos and tests: real Kubernetes and Temporal, simulated Linode and machines."""
