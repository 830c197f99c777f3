"""scikit-learn classes over the same settings and runs as the command line."""
