"""Writes a policy and its encoding as a folder that needs only NumPy and ONNX Runtime.

The *encoding* is the list of steps from the env's own observation to the model's input. A saved run
holds it as plain values, so each step's `kind` and arguments are part of a stored format.
"""
