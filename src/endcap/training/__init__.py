"""Backtests, and the choice and tuning of models."""
