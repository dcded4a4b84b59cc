"""From image features to captions."""
