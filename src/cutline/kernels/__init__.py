"""What is particular to a chip: precision, oneDNN layers and CUDA graphs."""
