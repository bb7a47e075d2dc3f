# A demonstration on what is installed with the project.
defaults:
  - images: quick
  - traffic: quick
  - _self_

name: quick
