"""One file a decoder, named as its entry in params.yaml."""
