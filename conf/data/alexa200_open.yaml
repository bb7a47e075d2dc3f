name: alexa200_open
path: null
