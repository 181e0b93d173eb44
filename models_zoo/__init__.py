"""Models that people really had trouble converting. Run them with `pytest --pyargs models_zoo`."""
