# @package _global_
# Telltrace's own attack in the closed world.
defaults:
  - pf_closed
  - _self_
  - override /model: ngram
