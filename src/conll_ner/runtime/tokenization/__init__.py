"""Text to tokens, and what the tokens mean for the layout of the text."""
