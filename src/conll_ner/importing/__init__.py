"""Converts a Hugging Face token classifier to a pipeline."""
