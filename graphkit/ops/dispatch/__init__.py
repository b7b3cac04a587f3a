"""How a call of NumPy on symbols finds the ops that stand for it."""
