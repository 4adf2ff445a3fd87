"""Facts that outlive the prompt: kept in SQL, found by full text and by meaning. Nothing here knows a graph."""
