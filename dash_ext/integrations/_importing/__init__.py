"""Other tools' logs as sessions.

`discovery` finds the runs at a path. A run's reader (`event_runs`, `metric_tables`) fills a
`Draft`, and `importer` publishes that unless `overlap` shows that a session holds it already.
"""
