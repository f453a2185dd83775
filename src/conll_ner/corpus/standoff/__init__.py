"""Standoff annotations: spans with offsets into a raw text, validated, merged and tokenized."""
