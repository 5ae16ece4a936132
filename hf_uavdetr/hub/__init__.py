"""What a saved folder needs in order to load by itself."""
