# @package _global_
# Goebel et al.: detect an attack, name its family and victim, and estimate its parameters.
defaults:
  - override /model: residual

default_data: ${profile.images.data}
task:
  name: attribution
  protocol: released  # what the authors' code does; or described, what their text says
  victims: [resnet50, vgg16]
  attacks: ${profile.images.attacks}
  train_views: ${profile.images.train_views}
  train_size: ${profile.images.train_size}
  test_views: ${profile.images.test_views}
  test_size: ${profile.images.test_size}
  clean_views: ${profile.images.clean_views}
  rotate_views: ${profile.images.rotate_views}
  other_sources: ${profile.images.other_sources}
