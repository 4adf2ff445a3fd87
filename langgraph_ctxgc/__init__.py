"""A garbage collector for the context of LangGraph agents."""
