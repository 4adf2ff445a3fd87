"""One model call from start to end. Begin at `Collector.prepare` in `collector.py`."""
