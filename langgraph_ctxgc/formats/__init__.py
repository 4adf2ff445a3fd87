"""Plumbing for data from outside: files, JSON, times and Unicode."""
