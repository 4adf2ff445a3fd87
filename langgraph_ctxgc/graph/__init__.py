"""Thin shells that join the collector to LangGraph."""
