"""A scan: the same settings on many markets, with a verdict that allows for how many were tried."""
