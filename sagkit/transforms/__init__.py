"""Dataset transforms, which `sagkit augment` calls modes, and the pipeline that composes them."""
