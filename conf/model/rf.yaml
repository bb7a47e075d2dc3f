name: rf
slots: null  # about one a packet; the paper has 1800
duration: null  # fitted to the training traces; the paper has 80 seconds
epochs: null  # 30, and up to 100 on small sets
batch_size: null  # 128, and down to 16 on small sets; the paper has 200
learning_rate: 0.0005
