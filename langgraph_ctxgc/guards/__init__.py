"""What an agent cannot notice by itself: loops, repeated side effects and redone work. Knows no graph."""
