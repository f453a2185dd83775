"""All that a trained pipeline needs, and nothing else.

Each pipeline wheel carries a copy of this package under its own name, so imports here are relative.
"""
