"""Reads corpora and unlabeled text, and converts annotations to Docs."""
