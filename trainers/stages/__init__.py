"""The stages that methods are built from: training the generator and the reviewers, and choosing on validation."""
