name: lab_shadowsocks
path: null
