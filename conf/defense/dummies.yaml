name: dummies
probability: 0.5
mtu: 1448
