"""Public data sets, downloads, caption files and splits."""
