"""Runs a pipeline on files, on a Ray cluster, and over HTTP."""
