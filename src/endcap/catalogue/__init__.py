"""The products as they are now: live changes, attributes as arrays, variants and new products."""
