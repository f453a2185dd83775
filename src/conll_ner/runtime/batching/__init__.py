"""Batches of Docs, tokens and subwords as flat arrays."""
