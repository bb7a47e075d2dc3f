# @package _global_
# Telltrace's own attack in the open world, with thresholds chosen on the training part.
defaults:
  - pf_open
  - _self_
  - override /model: ngram

task:
  fprs: [0.005, 0.01]
