"""Adding what is new to a dataset that has been built already, at a cost that follows what is new."""
