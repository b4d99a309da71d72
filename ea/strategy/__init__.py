"""From bars to a trade: features, the model in force, and the trade rule. Live trading and research both use it."""

from ea.model_package import require_our_model_package

require_our_model_package()
