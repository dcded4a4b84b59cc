"""From a file to pixels, augmentation, and finding copies."""
