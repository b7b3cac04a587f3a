"""The strategy that runs loops as native code, and the passes behind it."""
