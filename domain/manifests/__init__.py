"""From manifests and dumps to a `Cluster`, by doing offline what the API server and its controllers would do."""
