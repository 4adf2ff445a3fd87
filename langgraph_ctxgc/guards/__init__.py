"""Guards against loops, repeated side effects and redone work. They know no graph."""
