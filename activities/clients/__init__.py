"""The calls to Kubernetes, Linode and Temporal, and their telemetry."""
