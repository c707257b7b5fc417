"""The routes under `/classifiers`: named, versioned classifiers that live in the store."""
