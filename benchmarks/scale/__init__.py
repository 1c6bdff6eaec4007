"""The worker under a burst, and on a cluster of full size."""
