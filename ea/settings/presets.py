"""Named sets of defaults. What a settings file states still wins over them."""

from ea.settings.section import Given

PRESETS: dict[str, Given] = {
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
    # Learns how far the next bar goes, enters where that pays, and stays for as long as the signals agree. A position
    # thus earns over several bars, so its first need not pay the whole round trip.
    "selective": {
        "features": {"oscillators": False, "candles": [1, 12], "calendar": ["hour"], "returns": [24]},
        "label": {"kind": "move", "bars": 1},
        "model": {
            "kind": "forest",
            "trees": 32,
            "max_depth": 4,
            "min_samples_leaf": 0.025,
            "input_share": 0.6,
            "train_bars": 30_000,
            "min_train_bars": 1000,
            "calibration_bars": 30_000,
            "retrain_every": "3mo",
        },
        "trade": {"stop_loss_atr": 6, "take_profit_atr": 0, "on_max_bars": "hold", "min_gain": 0.6},
    },
}
