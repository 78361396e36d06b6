"""The one pipeline from a request to a list, and the model format."""
