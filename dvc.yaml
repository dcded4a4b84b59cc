# Each stage lists the settings, the data and the library's packages that it uses, so a change reruns only what it touches.
# data/checked holds a hash of the few modules that all stages share. Where the photos lie matters only up to `prepare`.
vars:
  - code: src/cutline  # The library, or in a project a hash of each of its packages
  - python: python

stages:
  check:
    cmd: ${python} stages/check.py
    params: [dataset, encoder, decoder, data_dir, limit, train_limit, seed, vocab, features, train, finetune, reinforce,
             decode, score, heatmaps, report, datasets, encoders, decoders]
    deps: [stages/check.py, "${code}"]
    outs: [data/checked, data/no_model]

  download:
    cmd: ${python} stages/download.py
    params: [data_dir, dataset, "datasets.${dataset}"]
    deps: [stages/download.py, data/checked,
           "${code}/photos", "${code}/sources"]
    outs: [data/source]

  listing:
    cmd: ${python} stages/listing.py
    always_changed: true  # Only running it shows whether data_dir has changed.
    params: [data_dir]
    deps: [stages/listing.py, data/checked, "${code}/photos"]
    outs: [data/listing.json]

  prepare:
    cmd: ${python} stages/prepare.py
    params: [data_dir, dataset, "datasets.${dataset}", limit, train_limit]
    deps: [stages/prepare.py, data/checked, data/source/receipt.json, data/listing.json,
           "${code}/photos", "${code}/sources"]
    outs: [data/images.parquet, data/captions.parquet, data/references, data/statistics.json, data/embedded]

  vocab:
    cmd: ${python} stages/vocab.py
    params: [vocab, dataset, encoder, "encoders.${encoder}", decoder, "decoders.${decoder}", train.init_from]
    deps: [stages/vocab.py, data/checked, data/images.parquet, data/captions.parquet, "${train.init_from}",
           "${code}/text", "${code}/photos", "${code}/sources", "${code}/kernels", "${code}/models"]
    outs: [data/vocab.json]

  features:
    cmd: ${python} stages/features.py
    params: [features, encoder, "encoders.${encoder}", train.init_from]
    deps: [stages/features.py, data/checked, data/images.parquet, "${train.init_from}",
           "${code}/photos", "${code}/sources", "${code}/kernels", "${code}/models", "${code}/features"]
    outs: [data/encoder, data/features.h5]

  train:
    cmd: ${python} stages/train.py
    params: [encoder, "encoders.${encoder}", decoder, "decoders.${decoder}", seed, train]
    deps: [stages/train.py, data/checked, data/images.parquet, data/captions.parquet, data/vocab.json, data/encoder,
           data/features.h5, "${train.init_from}",
           "${code}/text", "${code}/photos", "${code}/sources", "${code}/kernels", "${code}/models", "${code}/features",
           "${code}/search", "${code}/scoring", "${code}/training"]
    outs: [data/trained]

  finetune:
    cmd: ${python} stages/finetune.py
    params: [finetune, seed]
    deps: [stages/finetune.py, data/checked, data/images.parquet, data/captions.parquet, data/trained,
           "${code}/text", "${code}/photos", "${code}/sources", "${code}/kernels", "${code}/models", "${code}/features",
           "${code}/search", "${code}/scoring", "${code}/training"]
    outs: [data/tuned]

  tuned_features:
    cmd: ${python} stages/tuned_features.py
    params: [features, reinforce.epochs]
    deps: [stages/tuned_features.py, data/checked, data/images.parquet, data/features.h5, data/tuned/encoder.json,
           data/tuned/encoder.safetensors,
           "${code}/photos", "${code}/sources", "${code}/kernels", "${code}/models", "${code}/features"]
    outs: [data/tuned_features.h5]

  reinforce:
    cmd: ${python} stages/reinforce.py
    params: [reinforce, seed]
    deps: [stages/reinforce.py, data/checked, data/images.parquet, data/captions.parquet, data/tuned, data/tuned_features.h5,
           "${code}/text", "${code}/photos", "${code}/sources", "${code}/kernels", "${code}/models", "${code}/features",
           "${code}/search", "${code}/scoring", "${code}/training"]
    outs: [data/reinforced]

  package:
    cmd: ${python} stages/package.py
    params: [decode, seed]
    deps: [stages/package.py, data/checked, data/reinforced,
           "${code}/photos", "${code}/models", "${code}/search"]
    outs: [data/model]

  decode:
    cmd: ${python} stages/decode.py
    params: [decode, seed]
    deps: [stages/decode.py, data/checked, data/images.parquet, data/model, data/tuned_features.h5,
           "${code}/text", "${code}/photos", "${code}/sources", "${code}/kernels", "${code}/models", "${code}/features",
           "${code}/search"]
    outs: [data/predictions]
    plots:
      - metrics/speed.json: {cache: false, template: bar_horizontal, x: photos_per_second, y: run}

  score:
    cmd: ${python} stages/score.py
    params: [score]
    deps: [stages/score.py, data/checked, data/images.parquet, data/captions.parquet, data/statistics.json, data/references,
           data/predictions,
           "${code}/text", "${code}/photos", "${code}/sources", "${code}/kernels", "${code}/models", "${code}/features",
           "${code}/scoring"]
    outs: [data/evaluation.json]
    metrics:
      - metrics/scores: {cache: false}
    plots:
      - metrics/details.json: {cache: false, template: bar_horizontal, x: distinct, y: run}

  heatmaps:
    cmd: ${python} stages/heatmaps.py
    params: [heatmaps]
    deps: [stages/heatmaps.py, data/checked, data/images.parquet, data/model, data/tuned_features.h5,
           "${code}/text", "${code}/photos", "${code}/sources", "${code}/kernels", "${code}/models", "${code}/features",
           "${code}/search", "${code}/report"]
    outs: [data/heatmaps, data/heatmaps.json]

  report:
    cmd: ${python} stages/report.py
    params: [dataset, "datasets.${dataset}", encoder, "encoders.${encoder}", decoder, "decoders.${decoder}", limit,
             train_limit, seed, vocab, features, train, finetune, reinforce, decode, score, heatmaps, report]
    deps: [stages/report.py, data/checked, data/images.parquet, data/captions.parquet, data/statistics.json, data/vocab.json,
           data/model, data/predictions, data/evaluation.json, data/heatmaps, data/heatmaps.json, metrics/details.json,
           metrics/speed.json, data/source/receipt.json,
           "${code}/text", "${code}/photos", "${code}/sources", "${code}/kernels", "${code}/models", "${code}/features",
           "${code}/search", "${code}/scoring", "${code}/report", "${code}/project"]
    outs: [data/report.html]
    plots:
      - metrics/curves.csv: {cache: false, x: epoch, y: val_CIDEr}

  record:
    cmd: ${python} stages/record.py
    deps: [stages/record.py, data/checked, data/report.html, metrics/scores, "${code}/photos", "${code}/project"]

plots:
  - Loss:
      x: epoch
      y:
        metrics/curves.csv: [train_loss, val_loss]
      y_label: cross-entropy of a token
