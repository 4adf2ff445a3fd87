"""Rules and notes that every request holds."""
