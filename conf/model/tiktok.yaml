name: tiktok
length: null  # fitted to the training traces; the paper has 5000
epochs: null  # 30, and up to 100 on small sets; the paper has at most 40
patience: null  # the paper has 3
batch_size: null  # 128, and down to 16 on small sets
learning_rate: 0.002
