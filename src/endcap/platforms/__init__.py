"""What is particular to Shopify and WooCommerce in a running shop."""
