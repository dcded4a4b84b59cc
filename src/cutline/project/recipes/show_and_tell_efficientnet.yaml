# Show and Tell with EfficientNet-B4.
based_on: show_and_tell
encoder: efficientnet_b4
