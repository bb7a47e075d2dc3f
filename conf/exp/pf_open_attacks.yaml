# @package _global_
# Figure 11: each attack in the open world, with its precision-recall curve.
defaults:
  - pf_open
  - _self_

sweep:
  - data: ${profile.traffic.open_sets}
    model: [pf, knn, kfp, total_bytes]
  - data: ${profile.traffic.slow.open_sets}
    model: df
    task.fprs: [[]]
