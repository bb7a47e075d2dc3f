name: bsds
path: null
