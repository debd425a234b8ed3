"""Dataset transforms, one a file, and the pipeline that composes them."""
