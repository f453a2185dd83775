"""Builds a pipeline's self-contained wheel, and copies the project template."""
