# @package _global_
# Figure 10: the open world against the share of unmonitored sites in training.
defaults:
  - pf_open
  - _self_

task:
  fprs: []
sweep:
  - task.unmonitored_share: ${profile.traffic.unmonitored_shares}
    model: [pf, knn, kfp]
    seed: ${profile.traffic.seeds}
