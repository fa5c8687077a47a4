"""Training Conservation Tracking, from a few marks or from complete truth."""
