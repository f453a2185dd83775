"""Loads a pipeline from the Hugging Face Hub, and runs no code from it."""
