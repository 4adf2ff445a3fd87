"""Handoff notes: just before a commit, the agent's own model writes down what no extraction can know."""
