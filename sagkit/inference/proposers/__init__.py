"""The three ways to get a row's next candidate: masking, repair and resampling."""
