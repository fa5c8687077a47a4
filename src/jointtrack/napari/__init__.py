"""The napari plugin. See docs/review.md."""
