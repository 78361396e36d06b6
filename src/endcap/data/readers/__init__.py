"""Export files and data frames, read into endcap's columns."""
