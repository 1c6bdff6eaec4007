"""What consolidation saves on the sandbox, starting from a cluster that was packed by Karpenter's rule."""
