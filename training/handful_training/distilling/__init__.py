"""Learns the weights with which a trunk that merges tokens gives the views of one that does not."""
