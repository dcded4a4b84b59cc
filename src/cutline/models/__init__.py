"""Encoders, decoders and the saved model."""
