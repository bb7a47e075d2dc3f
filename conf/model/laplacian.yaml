name: laplacian
backbone: ${profile.images.detectors.laplacian.backbone}
examples: ${profile.images.detectors.laplacian.examples}
crop: ${profile.images.detectors.laplacian.crop}
epochs: ${profile.images.detectors.laplacian.epochs}
batch_size: ${profile.images.detectors.laplacian.batch_size}
learning_rate: ${profile.images.detectors.laplacian.learning_rate}
protocol: ${oc.select:task.protocol,described}
