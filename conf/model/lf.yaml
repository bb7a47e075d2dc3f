name: lf
neighbours: 1
length: null  # fitted to the training traces
