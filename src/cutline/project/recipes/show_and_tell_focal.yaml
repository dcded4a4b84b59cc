# Show and Tell with the focal loss.
based_on: show_and_tell
train: {focal_gamma: 2.0}
finetune: {focal_gamma: 2.0}
