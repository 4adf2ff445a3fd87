"""Undo a commit, or bring folded steps back into view."""
