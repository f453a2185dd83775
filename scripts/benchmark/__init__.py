"""Speed and accuracy benchmarks. From the repository root: python -m scripts.benchmark --help"""
