"""Shopify's webhooks: orders, products and requests to erase a customer."""
