"""Rows of any format, once under endcap's column names, made into events, products or customers."""
