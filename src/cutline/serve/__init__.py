"""The HTTP service, and the page for correcting captions."""
