"""Dynamic Resource Allocation, for whole GPUs."""
