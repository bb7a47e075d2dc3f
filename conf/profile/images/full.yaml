data: imagenet
attacks: null  # the paper's Table 1
train_views: 112  # 101 to train on and 11 for validation
train_size: 128
test_views: 20
test_size: 256
clean_views: 300
success_views: {released: 20, described: 4}
other_sources: [bsds, kodak]
backbone: resnet50
batch_size: 32
learning_rate: 0.001
# Each takes about 40 minutes on two cores with AVX2, or 30 on one with AMX. An epoch is 42 steps.
epochs: {direct: 20, laplacian: 20, cooccurrence: 5}
scan:
  attacks:
    - {victim: resnet50, size: 128, count: 40}
    - {victim: vgg16, size: 128, count: 24}
    - {victim: vit, size: 128, count: 8}
    - {victim: resnet50, size: 224, count: 8}
    - {victim: vgg16, size: 224, count: 8}
    - {victim: "attack_attribution.recipe.strangers:densenet", size: 128, count: 16}
    - {victim: "attack_attribution.recipe.strangers:efficientnet", size: 128, count: 16}
  grid_views: {released: 20, described: 4}
  other_sources: true
