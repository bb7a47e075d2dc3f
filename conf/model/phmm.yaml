name: phmm
packets: 400
candidates: 3  # null scans every profile with HMMER, which is far slower
