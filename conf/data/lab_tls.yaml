name: lab_tls
path: null
