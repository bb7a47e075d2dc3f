name: alexa23
path: null
