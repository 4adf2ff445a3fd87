"""Tool results: their shape, their outcome, and the forms in which the model gets them."""
