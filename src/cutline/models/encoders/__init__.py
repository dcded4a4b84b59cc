"""From pixels to one vector a region."""
