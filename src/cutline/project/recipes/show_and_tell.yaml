# Show and Tell on COCO 2014: pooled ResNet-50 features start an LSTM without attention.
dataset: coco2014
encoder: resnet50
decoder: lstm
decoders:
  lstm: {embedding: 300, width: 512}
vocab: {min_count: 10}
train:
  epochs: 19
  batch_size: 3  # 15 captions
  learning_rate: 0.0003
  schedule: constant
  warmup_steps: 0
  betas: [0.9, 0.999]
  weight_decay: 0.0
  clip: null
  patience: null
  label_smoothing: 0.0
finetune:
  epochs: 6
  batch_size: 3  # 15 captions
  learning_rate: 0.0001
  schedule: constant
  warmup_steps: 0
  betas: [0.9, 0.999]
  weight_decay: 0.0
  clip: null
  patience: null
  label_smoothing: 0.0
  encoder_rate: 0.00001
  blocks: null
  crop: 1.0
  flip: false
  jitter: 0.0
reinforce: {epochs: 0}
decode: {beam_sizes: [1, 3, 5]}
