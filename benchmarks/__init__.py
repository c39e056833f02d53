"""`make bench`. Figures are ratios within one run; docs/performance.md holds the current ones."""
