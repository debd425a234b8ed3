"""What sagkit knows about programming languages: tokens, syntax trees, program equivalence, LCS labels and masks."""
