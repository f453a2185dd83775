"""Token vectors to scores."""
