# @package _global_
# How often each attack of pgd_attrib fools its victim.
default_data: ${profile.images.data}
task:
  name: attribution_success
  protocol: released
  victims: [resnet50, vgg16]
  attacks: ${profile.images.attacks}
  test_views: ${oc.select:profile.images.success_views.${task.protocol},null}
  test_size: ${profile.images.test_size}
