name: doh750
path: null
