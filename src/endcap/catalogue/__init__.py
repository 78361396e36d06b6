"""The shop's products, their variants and their offers by market: the one place that knows what is on sale."""
