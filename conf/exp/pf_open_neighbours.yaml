# @package _global_
# Figure 9: the open world against k.
defaults:
  - pf_open
  - _self_

task:
  fprs: []
sweep:
  - model.neighbours: [1, 3, 5, 7, 9, 13, 21]
    seed: ${profile.traffic.seeds}
