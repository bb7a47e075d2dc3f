# @package _global_
# Table 3: every attack on every set.
defaults:
  - pf_closed
  - _self_

sweep:
  - data: ${profile.traffic.sets}
    model: [pf, knn, kfp]
    seed: ${profile.traffic.seeds}
  - data: ${profile.traffic.slow.sets}
    model: [phmm, df]
  - data: ${profile.traffic.sets}
    model: total_bytes
