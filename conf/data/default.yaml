name: ${default_data}
path: null  # a folder of your own, used in place of the named set
