"""The request that follows from a history and a state, and what each call adds to it."""
