"""Long movies: tracked in overlapping windows, which are kept on disk and joined at the end."""
