# A tiny model on generated scenes: every stage in a few minutes on a CPU, with no network.
dataset: shapes
encoder: scratch
encoders:
  scratch: {size: 96}
decoders:
  transformer: {width: 128, heads: 4, feed_forward: 256, layers: 2, dropout: 0.0, region_dropout: 0.0}
  attention_lstm: {embedding: 64, width: 192, attention: 128, projection: 128, dropout: 0.0}
  lstm: {embedding: 64, width: 256, dropout: 0.0}
vocab: {max_words: 36}
train: {epochs: 3, batch_size: 16, learning_rate: 0.002, warmup_steps: 50, label_smoothing: 0.0}
finetune:
  epochs: 3
  batch_size: 16
  learning_rate: 0.0004
  warmup_steps: 50
  label_smoothing: 0.0
  patience: null
  crop: 1.0  # A crop could move a shape from its place.
  flip: false
  jitter: 0.0
reinforce: {epochs: 1, batch_size: 32, samples: 3, learning_rate: 0.00002}
heatmaps: {photos: 8}
