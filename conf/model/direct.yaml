name: direct
backbone: ${profile.images.backbone}
epochs: ${profile.images.epochs.direct}
batch_size: ${profile.images.batch_size}
learning_rate: ${profile.images.learning_rate}
