"""Active learning: selects the texts that are most worth annotating."""
