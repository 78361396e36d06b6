"""Files, folders, archives, databases and frames, opened as sheets of cells or as JSON records."""
