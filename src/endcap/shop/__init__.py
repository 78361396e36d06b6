"""One folder's engine, joined to its live state."""
