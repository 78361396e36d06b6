"""Who the shoppers are: their aliases, attributes and controls."""
