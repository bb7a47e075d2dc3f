# @package _global_
# The detector behind `telltrace image scan`, on photos and sources that it never saw.
default_data: ${profile.images.data}
task:
  name: scan
  retrain: null  # 1 repeats the shipped recipe, and 4 makes it four times as large
  leave_out: []
  attacks: ${profile.images.scan.attacks}
  grid_views: ${profile.images.scan.grid_views}
  other_sources: ${profile.images.scan.other_sources}
