"""The decoder's parts: a reader for each format, and the steps from what they read to what a viewer shows."""
