"""Classes from words: the text tower's graph, and the network that weighs words against examples and the pile."""
