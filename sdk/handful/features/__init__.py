"""Images' features: `value` is the public Features, and `rows`, `mapped` and `file` are where they are kept."""
