"""Strong and weak scaling studies."""
