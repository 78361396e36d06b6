"""Cells as people and spreadsheets write them, read as ids, text, numbers, dates and kinds of event."""
