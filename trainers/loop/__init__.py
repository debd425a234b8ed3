"""The training loop, with its gradients, checkpoints and trackers."""
