"""Which of a file's columns is which of endcap's."""
