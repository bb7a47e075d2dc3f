# @package _global_
# The paper's Figure 3: one photo, clean and attacked, with its residual and co-occurrences.
default_data: samples
task:
  name: attribution_example
