name: imagenet
path: null
