"""What a cluster of fixed node pools would cost once Tenon had taken over its pods."""
