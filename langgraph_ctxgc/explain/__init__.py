"""Explain why the agent forgot something, from the logged requests and the audit log."""
