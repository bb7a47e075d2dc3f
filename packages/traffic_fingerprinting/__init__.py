"""Website fingerprinting from packet sizes: capture -> trace -> defense -> attack -> verdict."""
