"""The statistics behind experiments. They take arrays and counts, and know nothing of a shop."""
