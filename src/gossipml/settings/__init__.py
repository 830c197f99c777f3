"""Every setting, declared once. Flags, constructors and the record in a result file derive from it."""
