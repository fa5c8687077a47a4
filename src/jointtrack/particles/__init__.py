"""The particle tracker (chapter 3): spots or points in, trajectories out."""
