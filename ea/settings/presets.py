"""Named sets of defaults. What a settings file states still wins over them."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "robust": {
        "features": {"changes": [1]},
        "model": {
            "kind": "forest",
            "max_depth": 4,
            "min_samples_leaf": 200,
            "train_bars": 10_000,
            "min_train_bars": 2000,
            "retrain_every": "1mo",
        },
    },
}
