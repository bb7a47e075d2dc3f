name: kodak
path: null
