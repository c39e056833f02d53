"""What is kept of each of a job's ranks, by a reader from its rows or by the rank itself."""
