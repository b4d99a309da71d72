strategy: own_inputs.py
features: {oscillators: false}
label: {kind: move, bars: 4}
model: {train_bars: 2000, retrain_every: 1mo}
trade: {min_gain: 0}  # trades every signal. At 1 it trades only what is expected to pay its costs
