"""One router a file, each thin over `Shop`."""
