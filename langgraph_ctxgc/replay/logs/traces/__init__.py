"""Conversations from the traces of LangSmith, Langfuse, MLflow and OpenTelemetry.

`services` turns an export's records into spans, `payloads` reads a model call's prompt and reply, and `threads` joins
the calls, whose prompts each repeat the history, into conversations. `gaps` says what an export lacks.
"""
