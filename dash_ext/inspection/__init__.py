"""Looking at tensors and models without changing them."""
