"""The user's arrays and loaders, on their way to the ranks."""
