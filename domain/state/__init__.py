"""What decisions read: the cluster snapshot, learned state, breakers, feature gates and timing."""
