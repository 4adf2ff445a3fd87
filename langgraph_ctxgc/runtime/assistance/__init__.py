"""When the helper model is given work, and how its results join later calls. No call ever waits for it."""
