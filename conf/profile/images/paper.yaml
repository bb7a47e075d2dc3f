data: imagenet
attacks: null  # the paper's Table 1
train_views: null  # one of each photo
train_size: 256
test_views: null
test_size: 256
clean_views: null
success_views: {released: null, described: null}
other_sources: [bsds, kodak]
backbone: resnet50
batch_size: 32
learning_rate: 0.001
epochs: {direct: 20, laplacian: 20, cooccurrence: 20}
scan:
  attacks:
    - {victim: resnet50, size: 128, count: 480}
    - {victim: vgg16, size: 128, count: 480}
    - {victim: vit, size: 128, count: 160}
    - {victim: resnet50, size: 224, count: 160}
    - {victim: vgg16, size: 224, count: 160}
    - {victim: vit, size: 224, count: 80}
    - {victim: "attack_attribution.recipe.strangers:densenet", size: 128, count: 240}
    - {victim: "attack_attribution.recipe.strangers:efficientnet", size: 128, count: 240}
  grid_views: {released: 20, described: 4}
  other_sources: true
