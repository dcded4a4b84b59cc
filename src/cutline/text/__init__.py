"""Tokenizers, and the language of a text."""
