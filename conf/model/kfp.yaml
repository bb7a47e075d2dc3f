name: kfp
trees: 1000
neighbours: 3  # in the open world
