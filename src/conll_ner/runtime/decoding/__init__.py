"""Scores to spans and their probabilities."""
