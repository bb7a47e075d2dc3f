name: knn
neighbours: null  # 1 in the closed world, 2 in the open
passes: null  # of weight learning: 1, and up to 10 on small sets
