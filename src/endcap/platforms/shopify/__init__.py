"""Shopify: its webhooks, and what sync reads from its GraphQL Admin API."""
