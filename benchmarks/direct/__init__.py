"""The direct converter's figures.

python -m benchmarks.direct [operators] [families] [one-op] [architectures] [speed] [pretrained]
"""
