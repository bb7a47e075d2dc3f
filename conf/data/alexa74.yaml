name: alexa74
path: null
