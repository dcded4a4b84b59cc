# Flickr8k in minutes on a CPU: frozen CLIP ViT-B/32 and a small Transformer.
dataset: flickr8k
encoder: clip
encoders:  # One grid for all, so that `-S encoder=...` changes nothing else.
  siglip: {grid: 7}
  siglip2: {grid: 7}
  efficientnet_b4: {grid: 7}
  vit_b16: {grid: 7}
decoders:
  transformer: {width: 256, heads: 4, feed_forward: 1024, region_dropout: 0.0}
  attention_lstm: {embedding: 256, attention: 256, projection: 256}
  lstm: {embedding: 256}
train: {epochs: 6, batch_size: 16, learning_rate: 0.001, warmup_steps: 200}
finetune: {epochs: 0}
reinforce: {epochs: 0}
decode: {beam_sizes: [1, 3, 5]}
