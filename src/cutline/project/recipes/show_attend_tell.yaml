# Show, Attend and Tell on Flickr8k: ResNet-50 and an attention LSTM.
dataset: flickr8k
encoder: resnet50
decoder: attention_lstm
decoders:
  attention_lstm: {embedding: 256, width: 768, attention: 512, projection: null, dropout: 0.5, penalty: 1.0}
train:
  epochs: 5
  batch_size: 13  # 65 captions
  learning_rate: 0.0003
  schedule: plateau
  plateau_patience: 3
  warmup_steps: 0
  betas: [0.9, 0.999]
  weight_decay: 0.0
  clip: 5.0
  patience: null
  label_smoothing: 0.0
finetune:
  epochs: 20
  batch_size: 13  # 65 captions
  learning_rate: 0.0003
  schedule: plateau
  plateau_patience: 3
  warmup_steps: 0
  betas: [0.9, 0.999]
  weight_decay: 0.0
  clip: 5.0
  patience: null
  label_smoothing: 0.0
  encoder_rate: 0.0001
  blocks: 13  # layer2 to layer4
  crop: 0.77
  flip: true
  jitter: 0.2
reinforce: {epochs: 0}
decode: {beam_sizes: [3]}
