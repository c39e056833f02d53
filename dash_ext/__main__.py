"""`python -m dash_ext` is the `dash-ext` command, for launchers that take a module."""

import sys

from dash_ext.cli import main

sys.exit(main())
