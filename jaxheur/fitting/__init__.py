"""`fit`: from a table to the most accurate small network."""
