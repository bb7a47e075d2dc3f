name: laplacian
backbone: ${profile.images.backbone}
epochs: ${profile.images.epochs.laplacian}
batch_size: 32
learning_rate: 0.001
protocol: ${oc.select:task.protocol,described}
