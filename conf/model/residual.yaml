name: residual
copies: 16  # training tiles cut from each image, on average
epochs: 20
width: 256
