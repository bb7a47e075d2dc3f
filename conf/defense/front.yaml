name: front
packet_size: 1448
client_budget: 1700
server_budget: 1700
min_window: 1.0
max_window: 14.0
