name: cooccurrence
backbone: ${profile.images.detectors.cooccurrence.backbone}
examples: ${profile.images.detectors.cooccurrence.examples}
crop: ${profile.images.detectors.cooccurrence.crop}
epochs: ${profile.images.detectors.cooccurrence.epochs}
batch_size: ${profile.images.detectors.cooccurrence.batch_size}
learning_rate: ${profile.images.detectors.cooccurrence.learning_rate}
