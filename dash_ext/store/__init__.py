"""Sessions on disk: segments, tailing, compaction, exports and the list of sessions."""
