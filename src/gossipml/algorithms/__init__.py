"""Node programs. They import no driver, no file format and no clock."""
