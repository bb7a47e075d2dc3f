name: doh_tor
path: null
