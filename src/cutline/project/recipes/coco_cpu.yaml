# COCO on a CPU: frozen SigLIP 2 in int8 with its hints, a small Transformer, and self-critical training.
based_on: flickr8k_best
dataset: coco_karpathy
train_limit: 12000
features: {int8: true}
train: {epochs: 5}
reinforce: {epochs: 1, bleu_weight: 0.0}
decode: {beam_sizes: [3]}
score: {clipscore: false}
