name: wide
examples: 20000  # tiles to train on
squares: 5000  # and examples of four tiles
epochs: 14
convolution_epochs: 6
