name: lda
topics: null  # 150, or 400 from 200 sites up
iterations: 50
neighbours: 1
bin_width: 10
metric: euclidean  # or cosine
compare_to: trace  # or class
weighting: ratio  # or damped, none, auto
shared: distinct  # or repeated
known: folded  # or fitted
