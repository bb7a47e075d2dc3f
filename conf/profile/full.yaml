# The catalogued public data, at a size that two cores finish in hours.
defaults:
  - images: full
  - traffic: full
  - _self_

name: full
