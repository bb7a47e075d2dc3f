name: alexa200
path: null
