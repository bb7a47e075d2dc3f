# @package _global_
# `telltrace image scan --classifier`, on Foolbox's attacks on held-out photos.
default_data: ${profile.images.data}
task:
  name: incident
  cases: ${profile.images.incident.cases}
