"""Unlabeled text as rows, from plain text, JSONL, CSV and Parquet. It needs no spaCy."""
