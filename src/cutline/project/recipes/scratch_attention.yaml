# A small CNN and an attention LSTM, trained end to end from nothing on COCO 2017.
encoder: scratch
decoder: attention_lstm
decoders:
  attention_lstm: {embedding: 256, width: 512, attention: 256, projection: 256}
train: {epochs: 0}
finetune:
  epochs: 60
  batch_size: 6  # 30 captions
  learning_rate: 0.0003
  schedule: constant
  warmup_steps: 0
  betas: [0.9, 0.999]
  weight_decay: 0.0
  clip: null
  patience: null
  label_smoothing: 0.0
  crop: 1.0
  flip: false
  jitter: 0.0
reinforce: {epochs: 0}
decode: {beam_sizes: [1]}
heatmaps: {beam_size: 1}
