"""One coding task, run by a real agent graph with plain trimming and with the collector."""
