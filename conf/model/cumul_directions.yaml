name: cumul_directions
points: 100
cost: null  # cross-validated on the training traces
gamma: null
