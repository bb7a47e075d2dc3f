name: regulator
packet_size: 1448
rate: 277.0
decay: 0.94
threshold: 3.55
budget: 3550
upload_ratio: 3.95
delay_cap: 1.77
