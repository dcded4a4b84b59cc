"""The feature store, and filling it."""
