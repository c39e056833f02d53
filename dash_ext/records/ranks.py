"""What is recorded only in a job of several ranks."""

# The rule, and the name of its evidence.
STALLED = "stalled-rank"
