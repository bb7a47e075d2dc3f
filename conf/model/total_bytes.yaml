name: total_bytes
by_direction: false
