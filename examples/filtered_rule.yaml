strategy: filtered_rule.py
label: {bars: 6}
model: {train_bars: 2000, retrain_every: 1mo}
