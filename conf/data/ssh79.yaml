name: ssh79
path: null
