"""How sharp the verdicts are on a real GPU, beside the peers: python -m perf.verdicts DIR"""
