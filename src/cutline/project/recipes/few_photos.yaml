# Some tens to thousands of your own photos: the pretrained SmolVLM, tuned by LoRA. Set data_dir.
dataset: custom
encoder: smolvlm
decoder: smolvlm
train: {epochs: 2, batch_size: 4, learning_rate: 0.0002, warmup_steps: 50, weight_decay: 0.0, label_smoothing: 0.0}
finetune: {epochs: 0, batch_size: 4, warmup_steps: 50, weight_decay: 0.0, label_smoothing: 0.0}
reinforce: {epochs: 0, batch_size: 4}
decode: {beam_sizes: [3], length_exponent: 1.0}
