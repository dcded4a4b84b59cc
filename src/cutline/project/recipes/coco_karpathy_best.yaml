# The default system, trained for longer, on the split of COCO that papers report. It has not been run at full size.
dataset: coco_karpathy
train: {epochs: 20, patience: null}
finetune: {epochs: 5}
reinforce: {epochs: 15, patience: null}
decode: {beam_sizes: [1, 3, 5]}
