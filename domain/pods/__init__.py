"""What a pod requests, and what protects it from eviction."""
