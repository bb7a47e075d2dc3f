name: samples
path: null
