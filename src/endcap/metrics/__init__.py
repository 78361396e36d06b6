"""List metrics and rating errors."""
