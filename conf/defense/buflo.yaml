name: buflo
packet_size: 1000
interval: 0.02
min_duration: 0.0
