"""Shopify and WooCommerce on loopback, written from their documentation. No test contacts a real store."""
