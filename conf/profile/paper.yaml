# The papers' own recipes, for a GPU.
defaults:
  - images: paper
  - traffic: paper
  - _self_

name: paper
