name: cooccurrence
backbone: ${profile.images.backbone}
epochs: ${profile.images.epochs.cooccurrence}
batch_size: 32
learning_rate: 0.001
