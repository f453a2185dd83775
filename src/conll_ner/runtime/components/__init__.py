"""The spaCy pipes."""
