name: direct
backbone: ${profile.images.backbone}
epochs: ${profile.images.epochs.direct}
batch_size: 32
learning_rate: 0.001
