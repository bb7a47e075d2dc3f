name: wtfpad
packet_size: 1443
