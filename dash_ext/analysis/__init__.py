"""Reading recordings, and the queries that views ask."""
