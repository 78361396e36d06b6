"""A/B tests, interleaving and bandits, and the business report.

`plans.py` describes an experiment, `running.py` and `serving.py` put it in front of shoppers, and `results.py` reads
it back from the logs, through `analysis.py`. `Shop.experiments` creates, ramps and promotes them.
"""
