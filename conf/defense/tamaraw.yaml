name: tamaraw
packet_size: 750
client_interval: 0.04
server_interval: 0.012
multiple: 50
