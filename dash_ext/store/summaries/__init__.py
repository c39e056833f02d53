"""What a sealed file says of its curves, so that a reader need not decode their rows."""
