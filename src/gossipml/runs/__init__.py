"""Whole jobs as node programs: what the command line and the estimators both run."""
