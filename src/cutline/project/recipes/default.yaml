# Every setting, with defaults for COCO 2017 on one GPU.
# Edit them here, or try one with `dvc exp run -S key=value`. `cutline recipe` lists other whole systems.

dataset: coco2017        # An entry of `datasets`
encoder: siglip2         # An entry of `encoders`
decoder: transformer     # An entry of `decoders`
data_dir: data/download  # Your data, read in place; while this default is empty, a public set is downloaded
limit: null              # At most this many photos a split, for a trial run
train_limit: null        # At most this many training images; the evaluation splits stay whole
seed: 0                  # Of the decoder's first weights, the batches, dropout and sampling

vocab:            # A pretrained decoder brings its own tokens, and takes only max_words
  kind: auto      # words: lower case, no punctuation; subwords: text as written; auto: subwords for `custom`
  min_count: 5    # A word must be seen this often in training captions...
  coverage: 0.95  # ...unless the vocabulary would then cover less than this share of their words
  max_words: null # Longest caption, in training and in generation; null fits 99.9% of the data, and at least 40

features:
  int8: false  # Quantize the encoder's linear layers for extraction on an x86 CPU; other devices ignore it

train:                      # The decoder, on stored features
  init_from: data/no_model  # A model folder to start from, with its own encoder and decoder; left as it is, none
  word_vectors: false       # Start a new decoder's word embeddings from CLIP's (English; needs the `clip` extra)
  epochs: 12                # 0 skips a phase
  batch_size: 64            # Photos a step, over all processes, each with its captions
  captions_per_photo: null  # Draw this many for each photo each epoch; null uses all
  learning_rate: 0.0005     # At its peak
  schedule: cosine          # cosine, constant, or plateau: halved when validation loss stalls
  plateau_patience: 2       # Epochs without a lower validation loss that `plateau` sits out
  warmup_steps: 1000        # Of a linear rise; at most a tenth of the phase
  betas: [0.9, 0.98]        # AdamW's
  weight_decay: 0.1         # On matrices only; 0 makes it plain Adam
  clip: 1.0                 # Largest gradient norm; null for none
  keep: auto                # Checkpoint selection: cider, loss or last; auto is cider from 1,000 validation captions
  patience: 4               # Stop after this many epochs without a better one; null never does
  label_smoothing: 0.1      # Share of each target that is spread over the vocabulary
  focal_gamma: 0.0          # Exponent of the focal loss; 0 is cross-entropy

finetune:                   # Encoder and decoder, on augmented photos
  epochs: 3                 # 0 skips a phase
  batch_size: 64            # Photos a step, over all processes, each with its captions
  captions_per_photo: null  # Draw this many for each photo each epoch; null uses all
  learning_rate: 0.0001     # The decoder's, and that of an encoder without pretrained weights
  encoder_rate: 0.00001     # A pretrained encoder's
  blocks: 4                 # Top residual blocks of a pretrained encoder that learn; null for all of it
  crop: 0.8                 # Least share of a photo's area that a random crop keeps; 1 for none
  flip: true                # Mirror half of the images, but none whose captions mention a side, text or a clock
  jitter: 0.1               # Largest change of brightness, contrast and saturation
  schedule: cosine          # cosine, constant, or plateau: halved when validation loss stalls
  plateau_patience: 2       # Epochs without a lower validation loss that `plateau` sits out
  warmup_steps: 500         # Of a linear rise; at most a tenth of the phase
  betas: [0.9, 0.98]        # AdamW's
  weight_decay: 0.1         # On matrices only; 0 makes it plain Adam
  clip: 1.0                 # Largest gradient norm; null for none
  keep: auto                # Checkpoint selection: cider, loss or last; auto is cider from 1,000 validation captions
  patience: 2               # Stop after this many epochs without a better one; null never does
  label_smoothing: 0.1      # Share of each target that is spread over the vocabulary
  focal_gamma: 0.0          # Exponent of the focal loss; 0 is cross-entropy

reinforce:                # The decoder, by self-critical training on CIDEr-D
  epochs: 10              # 0 skips a phase
  batch_size: 64          # Photos a step, over all processes
  samples: 5              # Captions drawn a photo; each is judged against the mean of the others
  temperature: 0.5        # Of the sampling
  top_k: 10               # Draw from this many likeliest words; 0 for all
  bleu_weight: 0.0        # The reward is a sample's CIDEr-D plus this many times its BLEU-4
  learning_rate: 0.00005  # At its peak
  schedule: cosine        # cosine, constant, or plateau: halved when validation loss stalls
  plateau_patience: 2     # Epochs without a lower validation loss that `plateau` sits out
  warmup_steps: 100       # Of a linear rise; at most a tenth of the phase
  betas: [0.9, 0.98]      # AdamW's
  weight_decay: 0.0       # On matrices only; 0 makes it plain Adam
  clip: 1.0               # Largest gradient norm; null for none
  keep: auto              # Checkpoint selection: cider, loss or last; auto is cider from 1,000 validation captions
  patience: 3             # Stop after this many epochs without a better one; null never does
  likelihood_weight: null # Of the references' cross-entropy, which holds case and marks; null: 0.05, or 0 for words

decode:
  beam_sizes: [1, 3]    # One decoding each; 1 is greedy
  length_exponent: 0.7  # Beams are ranked by log-probability / length ** this
  block_ngrams: 0       # No run of this many words comes twice in a caption; 0 allows it
  candidates: 1         # Above 1, also keep that many best captions with their log-probabilities
  rerank: false         # Also decode each beam re-ranked by CLIP (needs the `clip` extra)
  sample: false         # Also decode by sampling, with the next three settings
  temperature: 1.0      # Below 1 favours likely words
  top_k: 0              # Draw from this many likeliest words; 0 for all
  top_p: 0.9            # Draw from the likeliest words that hold this share of the probability

score:
  meteor: true       # Where Java is installed and the captions are English
  spice: false       # Needs Java 8 or 11, and downloads Stanford CoreNLP (400 MB)
  clipscore: false   # CLIPScore and RefCLIPScore (needs the `clip` extra)
  chair: true        # CHAIRs and CHAIRi, where the data has COCO's annotations/instances_val*.json
  chair_words: null  # A copy of CHAIR's word list; null downloads it (4 kB)

heatmaps:
  photos: 12       # Validation photos to draw
  beam_size: null  # Of the captions that are drawn; null is the model's own

report:
  examples: 6  # Best, worst and random captions to show, of each

runtime:                   # This machine. A change here reruns nothing
  device: auto             # auto, cpu or cuda
  precision: auto          # auto, float32, bf16 or fp16; auto takes bf16 where the chip has it
  processes: 1             # One for each GPU to use
  launcher: null           # A command, as a list, that starts a stage on several machines in place of torchrun
  workers: null            # Loader processes for each process; null chooses
  micro_batch: null        # Most photos in memory at once; a larger batch is accumulated
  cuda_graphs: true        # Replay the Transformer's small steps on a single GPU
  checkpoint_seconds: 120  # Between checkpoints inside an epoch
  tensorboard: false       # Write curves to logs/tensorboard (needs the `tensorboard` extra)
  downloads: null          # Where archives are kept; null is the user's cache folder

datasets:
  coco2017:
    holdout: 2000  # Training photos that pick checkpoints, so that val can be published; at most a tenth
  coco2014:
    holdout: 2000  # As above
  coco_karpathy:
    captions: dataset_coco.json  # The file of Karpathy's split
  flickr8k:          # These apply only to Kaggle's copy, which lacks the official split
    val_share: 0.1   # Of the photos
    test_share: 0.1  # Of the photos
    split_seed: 0    # Another number draws another split
  custom:
    captions: null        # The caption file inside data_dir, a list of them, or "*.txt" beside the photos; null finds it
    sheet: null           # Of an .xlsx; null finds it
    encoding: utf-8       # Of the caption files
    image_column: null    # null finds a usual name, such as image or file_name
    caption_column: null  # null finds a usual name, such as caption or text
    split_column: null    # null finds a usual name, such as split
    caption_per: null     # line, paragraph or file: what one caption is in an image's .txt; null stops if unclear
    val_share: 0.1        # Of the photos, where the captions give no split
    test_share: 0.1       # Likewise; 0 for no test split
    split_seed: 0         # Another number draws another split
    find_copies: true     # Keep resized or recompressed copies on one side of the split; false: identical files only
  shapes:        # Scenes to draw
    train: 3000  # For training
    val: 200     # For validation
    test: 200    # For the test

# backbone:    A timm name; a new entry needs nothing else
# pretrained:  false starts from random weights
# repository, revision, file:  Where the weights lie: on huggingface.co, or in a folder
# size:        Pixels a side; null is the size that the backbone was trained at
# grid:        Pool a larger map to this many regions a side; null keeps them all
# pooled:      Add the backbone's own summary vector as one more region
# options:     More arguments for timm
encoders:
  siglip:
    backbone: vit_base_patch16_siglip_224
    pretrained: true
    repository: google/siglip-base-patch16-224
    revision: 7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed
    size: null
    grid: null
    pooled: true
    options: {act_layer: gelu_tanh}
  siglip2:
    backbone: vit_base_patch16_siglip_224
    pretrained: true
    repository: google/siglip2-base-patch16-224
    revision: 75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2
    size: null
    grid: null
    pooled: true
    options: {act_layer: gelu_tanh}
  clip:
    backbone: vit_base_patch32_clip_quickgelu_224.openai
    pretrained: true
    revision: a6f597a30f7b82c51704746581f9a4e41421e878
    file: open_clip_model.safetensors
    size: null
    grid: null
    pooled: true
  resnet50:
    backbone: resnet50.a1_in1k
    pretrained: true
    revision: 767268603ca0cb0bfe326fa87277f19c419566ef
    size: null
    grid: null
    pooled: false
  efficientnet_b4:
    backbone: efficientnet_b4.ra2_in1k
    pretrained: true
    revision: 442c00e15609ff467772913d230768706a406aca
    size: null
    grid: null
    pooled: false
  vit_b16:
    backbone: vit_base_patch16_224.augreg2_in21k_ft_in1k
    pretrained: true
    revision: 063c6c38a5d8510b2e57df480445e94b231dad2c
    size: null
    grid: null
    pooled: true
  vit_l16:
    backbone: vit_large_patch16_224.augreg_in21k_ft_in1k
    pretrained: true
    revision: 0930ab3308b84cb2ae091a4a80703c459412a4c7
    size: null
    grid: null
    pooled: true
  vit_h14:
    backbone: vit_huge_patch14_224.orig_in21k
    pretrained: true
    revision: main
    size: null
    grid: null
    pooled: true
  smolvlm:  # With the smolvlm decoder, which comes from the same repository
    backbone: smolvlm
    pretrained: true
    repository: HuggingFaceTB/SmolVLM-256M-Instruct
    revision: d039ab0d4b9311b617e8ffec1d06c8464364aeb3
  smolvlm_500m:
    backbone: smolvlm
    pretrained: true
    repository: HuggingFaceTB/SmolVLM-500M-Instruct
    revision: 753c1752602b5e739af7a7fa6947a635051897a3
  scratch:
    backbone: scratch
    size: 224
    grid: null

decoders:  # Each entry is named after its file in cutline/models/decoders
  transformer:
    width: 512           # Of every layer
    heads: 8             # Of attention
    feed_forward: 2048   # Width inside the feed-forward blocks
    layers: 3            # Over the words
    encoder_layers: 0    # Of self-attention over the regions
    dropout: 0.1         # On embeddings and on the output of each block
    region_dropout: 0.5  # Share of each photo's regions that a training step leaves out
    hints: 0             # Words that SigLIP 2 suggests for each photo, to attend to; needs that encoder and English
  attention_lstm:
    embedding: 512   # Width of a word
    width: 512       # Of the LSTM
    attention: 512   # Width of the additive attention
    projection: 512  # Project the regions to this width; null uses them as they are
    dropout: 0.3     # Before the output layer
    penalty: 0.0     # Weight of the doubly stochastic penalty
  lstm:
    embedding: 512  # Width of a word
    width: 512      # Of the LSTM
    dropout: 0.3    # Before the output layer
  smolvlm:                          # Pretrained, and tuned by LoRA; needs a smolvlm encoder
    prompt: Write a short caption.  # What the model is asked about each photo
    rank: 16                        # Of the adapters
    alpha: 32                       # Their output is scaled by alpha / rank
