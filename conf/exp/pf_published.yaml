# @package _global_
# Our baselines on the data that their own papers used.
defaults:
  - override /model: knn

default_data: wang14
task:
  name: closed_world
sweep:
  - task.name: [closed_world, open_world]
    model: [knn, kfp]
  - data: alexa200
    model: phmm
