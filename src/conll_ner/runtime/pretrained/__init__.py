"""Downloads and loads Hugging Face models."""
