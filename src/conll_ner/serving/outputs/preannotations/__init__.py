"""Writes predictions as tasks that an annotation tool imports. One module for each tool."""
