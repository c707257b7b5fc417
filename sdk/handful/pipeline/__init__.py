"""A bundle's encoder and head at work: the one path that local calls, the server, batches and projects take."""
