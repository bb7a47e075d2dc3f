# @package _global_
# `identify` on captures of several loads: overlapping, in turn, beside other traffic, in real tabs.
defaults:
  - override /model: ngram

default_data: lab_tls
task:
  name: several_loads
  sites: 24  # monitor this many random sites; loads of the others are in the captures too
  draws: 1
  captures: 100
