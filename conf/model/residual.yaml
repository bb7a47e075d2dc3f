name: residual
copies: 16  # training tiles cut from each image
epochs: 25
width: 256
