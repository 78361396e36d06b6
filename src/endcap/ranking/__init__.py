"""Candidates, features and the learned ranker."""
