"""Remove acoustic feedback (howling) from recordings."""
