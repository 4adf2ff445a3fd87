"""Running and clearing the stock checkpointers, which GCSaver wraps and other graphs use directly."""
