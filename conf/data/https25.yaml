name: https25
path: null
