# @package _global_
# The readings of PF that its paper leaves open.
defaults:
  - pf_closed
  - _self_

sweep:
  - data: ${profile.traffic.variant_sets}
    model.weighting: [ratio, damped, none, auto]
    seed: ${profile.traffic.seeds}
  - data: ${profile.traffic.variant_sets}
    model.shared: repeated
    seed: ${profile.traffic.seeds}
  - data: ${profile.traffic.variant_sets}
    model.metric: cosine
    seed: ${profile.traffic.seeds}
  - data: ${profile.traffic.variant_sets}
    model.compare_to: class
    seed: ${profile.traffic.seeds}
