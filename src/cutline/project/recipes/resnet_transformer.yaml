# ResNet-50 and a Transformer of 6 + 6 layers, on COCO 2017.
encoder: resnet50
encoders:
  vit_b16: {pooled: false}
decoders:
  transformer: {width: 512, heads: 8, feed_forward: 2048, layers: 6, encoder_layers: 6, dropout: 0.1, region_dropout: 0.0}
vocab: {max_words: 50}
train:
  epochs: 5
  batch_size: 32
  captions_per_photo: 1
  learning_rate: 0.0001
  schedule: plateau
  plateau_patience: 2
  warmup_steps: 0
  betas: [0.9, 0.999]
  weight_decay: 0.01
  clip: 1.0
  patience: null
  label_smoothing: 0.01
finetune:
  epochs: 50
  batch_size: 32
  captions_per_photo: 1
  learning_rate: 0.00001
  schedule: plateau
  plateau_patience: 2
  warmup_steps: 0
  betas: [0.9, 0.999]
  weight_decay: 0.01
  clip: 1.0
  patience: null
  label_smoothing: 0.01
  encoder_rate: 0.00001
  blocks: null
  crop: 1.0
  flip: false
  jitter: 0.0
reinforce: {epochs: 0}
decode: {beam_sizes: [5], length_exponent: 0.7}
heatmaps: {beam_size: 5}
