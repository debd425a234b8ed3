"""Building the catalogue's `cpp-python` and `java-python` from XLCoST's functions and TransCoder's testable ones."""
