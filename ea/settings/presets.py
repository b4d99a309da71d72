"""Named sets of defaults. What a settings file states still wins over them."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    # Bars tend to undo the moves before them, but so faintly that the main task is not to learn noise: hence few
    # inputs, shallow trees, large leaves and long windows. docs/results.md says how it was chosen.
    "robust": {
        "features": {"candles": [1, 2, 12, 24]},
        "model": {
            "kind": "forest",
            "trees": 200,
            "max_depth": 2,
            "min_samples_leaf": 500,
            "train_bars": 20_000,
            "min_train_bars": 3000,
            "retrain_every": "1mo",
        },
    },
    # Learns what a trade would gain, and makes it only where that pays the costs.
    "selective": {
        "features": {"oscillators": False, "calendar": ["hour"], "returns": [1, 4, 24]},
        "label": {"kind": "move", "bars": 4},
        "model": {
            "kind": "forest",
            "trees": 30,
            "max_depth": 3,
            "min_samples_leaf": 300,
            "input_share": 0.5,
            "train_bars": 20_000,
            "min_train_bars": 2000,
            "calibration_bars": 20_000,
            "retrain_every": "3mo",
        },
        "trade": {"stop_loss_atr": 6, "take_profit_atr": 0, "on_opposite": "reverse", "on_max_bars": "hold"},
    },
}
