name: wide
examples: 20000  # tiles to train on
epochs: 14
convolution_epochs: 6
