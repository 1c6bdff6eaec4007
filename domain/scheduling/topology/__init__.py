"""Rules about other pods: topology spread, pod affinity and anti-affinity."""
