"""What the process and the findings agree on about memory. docs/memory.md has the fields."""

GROWTH, OUT_OF_MEMORY = "memory-growth", "out-of-memory"
OUTPUT_HISTORY, TRACEBACK = "Out", "sys.last_traceback"
WEIGHTS, GRADIENTS, OPTIMIZER, ACTIVATIONS, OTHER = (
    "weights",
    "gradients",
    "optimizer",
    "activations",
    "other",
)
