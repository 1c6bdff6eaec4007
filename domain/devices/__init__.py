"""Whole NVIDIA GPUs that pods claim through Dynamic Resource Allocation."""
