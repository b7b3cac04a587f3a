"""The loop forms and lane forms of NumPy's functions.

A loop form is plain Python that the front end stages, as is each helper marked `@loop_form`. Other
helpers run while staging. A form leaves a call to NumPy by raising `NotImplementedError`, or where
that depends on sizes or data, by calling its own function.
"""
