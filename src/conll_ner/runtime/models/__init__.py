"""The thinc models and shims that connect the backends to spaCy's pipes."""
