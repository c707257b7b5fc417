"""Configs: their keys, and the TOML files that hold them."""
