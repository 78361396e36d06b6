"""Pulling from a store: what Shopify's and WooCommerce's sync have in common."""
