name: lab_ssh
path: null
