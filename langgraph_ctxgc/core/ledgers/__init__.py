"""What never goes: records derived from the history, which every digest restates."""
