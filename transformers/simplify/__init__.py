"""`Simplify`, and the clean-ups that it is made of."""
