"""A shop's events and products, from export files to dense arrays."""
