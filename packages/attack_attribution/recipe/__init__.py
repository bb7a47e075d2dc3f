"""How a scanner is trained: sampled attacks, transplanted onto clean images of every kind."""
