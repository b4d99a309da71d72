"""From bars to a trade: features, the model in force, and the trade rule. Live trading and research both use it."""
