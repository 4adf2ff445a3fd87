"""The optional helper model: it works in the background, and nothing it says is used unchecked."""
