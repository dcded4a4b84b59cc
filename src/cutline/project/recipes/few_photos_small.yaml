# Your own photos, for a small and quick model: frozen CLIP and a Transformer that starts from nothing. Set data_dir.
based_on: flickr8k_cpu
dataset: custom
train: {epochs: 20, learning_rate: 0.0005, patience: 8}
decode: {beam_sizes: [1, 3]}
