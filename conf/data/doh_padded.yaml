name: doh_padded
path: null
