name: direct
backbone: ${profile.images.detectors.direct.backbone}
examples: ${profile.images.detectors.direct.examples}
crop: ${profile.images.detectors.direct.crop}
epochs: ${profile.images.detectors.direct.epochs}
batch_size: ${profile.images.detectors.direct.batch_size}
learning_rate: ${profile.images.detectors.direct.learning_rate}
