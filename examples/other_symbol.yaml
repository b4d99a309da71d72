symbols: [EURUSD]
strategy: other_symbol.py
features: {oscillators: false}
label: {bars: 2}
model: {kind: forest, trees: 30, max_depth: 3, min_samples_leaf: 40, train_bars: 2000, retrain_every: 1mo}
trade: {min_gain: 0}  # trades every signal. At 1 it trades only what is expected to pay its costs
