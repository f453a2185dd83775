"""The inputs of `open_ner` and `answerer`, whose windows start with labels or a question."""
