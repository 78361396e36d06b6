"""The built-in feature blocks. A feature's name reads "family: detail"."""
