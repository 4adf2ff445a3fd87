"""A message history, read as addressed objects: steps, turns and failures."""
