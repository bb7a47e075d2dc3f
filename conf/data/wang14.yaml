name: wang14
path: null
