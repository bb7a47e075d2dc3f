data: imagenet
attacks: null  # the paper's Table 1
train_views: 112  # 101 to train on and 11 for validation
train_size: 128
test_views: 20
test_size: 256
clean_views: 300
incident:
  cases:
    - classifier: resnet18
      clean: 314
      calibration: 60
      attacks:
        resnet18: {deepfool: 36, cw: 28, fgsm: 48, pgd: 48, momentum: 48}
        resnet18.a1_in1k: {fgsm: 48, momentum: 16}
        resnet34.tv_in1k: {fgsm: 48, momentum: 16}
    - classifier: resnet50
      clean: 24
      calibration: 0
      attacks:
        resnet50: {fgsm: 12, momentum: 12}
        resnet50.a1_in1k: {fgsm: 12, momentum: 12}
comparison:
  victims: [resnet18]
  attacks: 96
  minimal: {deepfool: 36, cw: 28}
success_views: {released: 20, described: 4}
other_sources: [bsds, kodak]
backbone: resnet50
batch_size: 32
learning_rate: 0.001
# Each takes about 40 minutes on two cores with AVX2, or 30 on one with AMX. An epoch is 42 steps.
epochs: {direct: 20, laplacian: 20, cooccurrence: 5}
scan:
  attacks:
    - {victim: resnet50, count: 88}
    - {victim: vgg16, count: 32}
    - {victim: vit, count: 8}
    - {victim: densenet121.tv_in1k, count: 28}
    - {victim: efficientnet_b0.ra_in1k, count: 44}
    - {kind: tiny, victim: resnet50, count: 50, size: 32}
    - {kind: tiny, victim: resnet18, count: 50, size: 32}
    - {kind: apgd, victim: resnet50, count: 12}
    - {kind: diverse, victim: resnet18, count: 12}
    - {kind: mifgsm, victim: resnet50, count: 10}
    - {kind: blurred, victim: resnet18, count: 12}
    - {kind: square, victim: resnet18, count: 12}
    - {kind: cw, victim: resnet18, count: 12}
    - {kind: deepfool, victim: resnet18, count: 12}
    - {kind: sparse, victim: resnet18, count: 12}
    - {kind: long, victim: resnet18, count: 4}
    - {kind: patch, victim: resnet18, count: 40}
    - {kind: unbounded, victim: resnet18, count: 8}
    - {kind: through_resize, victim: resnet18, count: 8, size: 448}
    - {kind: through_resize, victim: resnet18, count: 6, size: 1024}
    - {kind: encoder, victim: "experiments.tasks._scan_methods:Encoder", count: 5, size: 96}
  grid_views: {released: 3, described: 0}
  other_sources: true
