"""What is recorded: devices, reports, table schemas and the tensor codec. No I/O."""
