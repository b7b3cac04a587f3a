"""The arguments that ops and NumPy's functions take: their names, forms and stand-ins."""
