"""WooCommerce's webhooks: orders and products."""
