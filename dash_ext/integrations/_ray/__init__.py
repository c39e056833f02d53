"""Recording Ray's workers without a shared disk.

In a worker:    decorator > worker > sending > line
On the driver:  driver
The collector:  collector > ledger, received, deaths
"""
