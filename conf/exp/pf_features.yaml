# @package _global_
# Section 6.1.2: PLSI topics against raw lengths, and LDA in place of PLSI.
defaults:
  - pf_closed
  - _self_

sweep:
  - data: ${profile.traffic.sets}
    model: [pf, lda]
    seed: ${profile.traffic.seeds}
  - data: ${profile.traffic.sets}
    model: pf
    model.known: folded
    seed: ${profile.traffic.seeds}
  - data: ${profile.traffic.sets}
    model: lf
