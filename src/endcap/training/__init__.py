"""Training: `train.py` has the steps, `selection.py` the choice of models, and `backtest.py` how they are scored."""
