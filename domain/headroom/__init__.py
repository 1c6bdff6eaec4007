"""CapacityBuffers: room that is kept ready for pods that do not exist yet."""
