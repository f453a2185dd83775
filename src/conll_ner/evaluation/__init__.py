"""Scores a pipeline on an annotated corpus, and reports its errors."""
