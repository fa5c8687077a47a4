"""Adapters that run other trackers on our detector's output.

Each module has a `GRID` of the settings worth tuning, whose first values are the defaults. Import only the
modules that you need: each loads its own peer.
"""
