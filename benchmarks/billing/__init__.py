"""Days of bursty load on a virtual clock: what Linode would bill, and how long pods wait."""
