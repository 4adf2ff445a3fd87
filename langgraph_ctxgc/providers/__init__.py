"""What model providers require of a history. Nothing here imports a provider's package or changes a message."""
