"""The table of programming languages; lexing, parsing, LCS labels and masks."""
