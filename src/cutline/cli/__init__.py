"""Arguments and printing, one file a command."""
