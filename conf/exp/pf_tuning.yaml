# @package _global_
# Figure 7: PF's settings, scored on folds within the training part.
defaults:
  - pf_closed
  - _self_

task:
  split: validation
sweep:
  - data: ${profile.traffic.tuning_sets}
    model.iterations: [10, 25, 50, 100, 150]
    seed: ${profile.traffic.seeds}
  - data: ${profile.traffic.tuning_sets}
    model.neighbours: [1, 3, 5, 7]
    seed: ${profile.traffic.seeds}
  - data: ${profile.traffic.tuning_sets}
    model.topics: [10, 25, 50, 100, 150, 300]
    seed: ${profile.traffic.seeds}
