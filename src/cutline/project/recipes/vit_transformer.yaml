# ViT-B/16 with all 196 regions and a Transformer of 6 + 6 layers, on COCO 2017.
based_on: resnet_transformer
encoder: vit_b16
