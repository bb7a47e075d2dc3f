name: df
length: null  # fitted to the training traces; the DF paper has 5000
epochs: null  # 30, and up to 100 on small sets
batch_size: null  # 128, and down to 16 on small sets
learning_rate: 0.002
block_dropout: 0.1
