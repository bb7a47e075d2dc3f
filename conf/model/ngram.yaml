name: ngram
ridge: 0.05
expert_size: 2000  # traces; a set of up to five times this is solved whole
