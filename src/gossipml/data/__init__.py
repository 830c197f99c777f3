"""Files: finding and reading the input, writing results."""
