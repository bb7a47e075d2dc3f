name: cumul
points: 100
cost: null  # cross-validated on the training traces
gamma: null
