"""Building the catalogue's `cpp-python` from XLCoST's functions and TransCoder's testable ones."""
