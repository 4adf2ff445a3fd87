"""What the collector saves: figures for each model call, and their totals."""
