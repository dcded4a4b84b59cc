# The best captions found for Flickr8k on a CPU: frozen SigLIP 2 with its hints, and self-critical training.
based_on: flickr8k_cpu
encoder: siglip2
encoders:
  siglip: {grid: null}
  siglip2: {grid: null}
decoders:
  transformer: {dropout: 0.2, region_dropout: 0.7, hints: 16}
train: {epochs: 12, learning_rate: 0.0012, weight_decay: 0.2, patience: null}
reinforce: {epochs: 6, batch_size: 16, bleu_weight: 3.0, learning_rate: 0.0001, patience: null}
decode: {length_exponent: 1.2}
score: {clipscore: true}
