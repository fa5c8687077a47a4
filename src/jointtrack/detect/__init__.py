"""From pixels to maps, and from maps to candidate cells."""
