"""Joint segmentation and tracking of cells in microscopy movies."""
