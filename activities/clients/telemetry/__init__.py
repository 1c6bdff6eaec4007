"""What steps record as they work: spans, and the counters of this process."""
