"""The recorder, its writer thread and the sampler."""
