"""Encoders turn an image into named outputs, which heads read by name."""
