"""The steps of one node's life. Each observes afresh, so any of them can be repeated or resumed."""
