"""Experiments in a live shop: A/B tests, interleaving and the two bandits."""
