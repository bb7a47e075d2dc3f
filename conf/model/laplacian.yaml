name: laplacian
backbone: ${profile.images.backbone}
epochs: ${profile.images.epochs.laplacian}
batch_size: ${profile.images.batch_size}
learning_rate: ${profile.images.learning_rate}
protocol: ${oc.select:task.protocol,described}
