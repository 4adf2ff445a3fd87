"""How many tokens a request may have, and how the provider counts them."""
