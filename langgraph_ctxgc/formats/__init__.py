"""Files, JSON, times and Unicode."""
