"""Compares the `web` pipelines with spaCy's `en_core_web_*`."""
