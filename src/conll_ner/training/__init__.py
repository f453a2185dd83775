"""The training loop, its checkpoints, and the readers and callbacks that configs name."""
