# @package _global_
# The field's standard attacks against its standard defenses, retrained. The data needs times.
defaults:
  - ngram_closed
  - _self_

default_data: lab_shadowsocks
sweep:
  - model: [ngram, cumul, tiktok, rf]
    defense: [null, front, wtfpad, regulator, buflo, tamaraw]
