# Collectives on many hosts, and on full ones.
