"""Compares wheels with other libraries. `tag`, `train` and `models` run in other environments."""
