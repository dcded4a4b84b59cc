"""Captioning with a finished model, and exporting one."""
