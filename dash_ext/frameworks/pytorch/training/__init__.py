"""Following a PyTorch training loop from outside. docs/architecture.md says why this way."""
