"""Data sets, the simulator, the training loop and evaluation."""
