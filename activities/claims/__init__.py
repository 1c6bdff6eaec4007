"""The steps of one node's life. Each looks at the world afresh, so any of them can be repeated or resumed."""
