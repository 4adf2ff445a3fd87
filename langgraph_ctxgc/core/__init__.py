"""The collector itself: pure functions of a history and a small state. No I/O, no graph."""
