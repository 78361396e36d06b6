"""WooCommerce: its webhooks, and what sync reads from its REST API."""
