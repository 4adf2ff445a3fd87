"""The recall tool: whatever left the prompt can be read again."""
