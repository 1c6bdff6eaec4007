"""What Tenon buys and evicts on the sandbox while a workload lands, settles and is halved."""
