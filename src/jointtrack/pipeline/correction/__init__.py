"""Pins, and solving again near them: cells → edits → scope → a tracker's solver → cells."""
