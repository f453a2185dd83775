"""Builds the ready-made pipeline."""
