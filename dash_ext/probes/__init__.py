"""What the machine says: software, host and cgroup, NVML, framework allocators."""
