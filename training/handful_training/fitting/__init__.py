"""The outer loop, from one update to the whole of `handful-train fit`."""
