"""The stored files of models and adapters. Reading them needs no torch."""
