"""The joint segmentation and tracking model of chapter 5 of the thesis."""
