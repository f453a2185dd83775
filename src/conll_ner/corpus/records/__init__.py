"""The record reader below every command: decoding, gzip, CSV and JSON. It needs no spaCy."""
