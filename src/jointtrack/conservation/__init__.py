"""Conservation Tracking: an integer program in which a detection may hold several cells."""
