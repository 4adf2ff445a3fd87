"""Read recorded conversations from the logs of several agents and from tracing services."""
