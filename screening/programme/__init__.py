"""The occupational-health programme: the roster, readings, and what follows from them."""
